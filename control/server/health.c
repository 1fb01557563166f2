// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/health.h"

#include "cache/operations.h"
#include "reports/queues.h"
#include "store/grace.h"

// With its spaces, no key of the text protocol can be this one.
#define PROBE_KEY " memlane health check"
#define PROBE_TTL_S 1

static void check_queue(void *faults, const struct queue_report *queue) {
	if (queue->figures[QUEUE_polled] == 0)
		buffer_append_format(faults, "queue %u of %s has not been polled for %.1f s\n",
				     queue->queue, queue->port.text,
				     queue->figures[QUEUE_silence_seconds]);
}

static void check_port(void *faults, const struct port_report *port) {
	if (port->figures[PORT_link_up] == 0)
		buffer_append_format(faults, "the link of %s is down\n", port->name.text);
	if (port->figures[PORT_kernel_path_up] == 0)
		buffer_append_format(faults, "the exception port of %s is down\n", port->name.text);
}

static void check_data_plane(const struct server *server, struct buffer *faults) {
	const struct reports *reports = server->service.reports;
	if (!store_has_data_plane(cache_store(server->service.cache))) {
		if (server->settings->has_dataplane_section || reports_have_seen_queues(reports))
			buffer_append(faults, SPAN("the data plane is not running\n"));
		return;
	}
	if (reports_visit_queues(reports, check_queue, faults) == 0)
		buffer_append(faults, SPAN("the data plane polls no queue yet\n"));
	reports_visit_ports(reports, check_port, faults);
}

// The probe goes where clients' writes go: to the wildcard, unless a strict plan has closed it.
static struct span probe_key(const struct cache *cache, struct buffer *key) {
	const struct pool_plan *plan = &cache_settings(cache)->plan;
	if (plan->strict)
		buffer_append(key, (struct span){plan->prefixes[0].text, plan->prefixes[0].length});
	buffer_append(key, SPAN(PROBE_KEY));
	return buffer_span(key);
}

static void check_write(struct cache_worker *worker, struct buffer *faults) {
	char storage[KEY_LIMIT_BYTES];
	struct buffer buffer = buffer_fixed(storage, sizeof(storage));
	struct span key = probe_key(cache_worker_cache(worker), &buffer);
	cache_worker_begin(worker);
	struct write_request write = {
		.key = key, .value = SPAN(""), .deadline_s = cache_deadline_s(worker, PROBE_TTL_S)};
	struct cache_result result = cache_write(worker, &write);
	if (result.status == CACHE_OK)
		cache_delete(worker, &(struct delete_request){.key = key});
	else
		buffer_append_format(faults, "a write failed: %s\n",
				     result.status == CACHE_REJECTED ? result.rule
								     : "out of memory");
	cache_worker_end(worker);
}

bool health_check(const struct server_thread *thread, struct buffer *faults) {
	size_t length = faults->length;
	check_data_plane(thread->server, faults);
	check_write(thread->cache_worker, faults);
	return faults->length == length && !faults->overflowed;
}
