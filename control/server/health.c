// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/health.h"

#include "cache/operations.h"
#include "common/store/grace.h"
#include "stats/queues.h"

// With its spaces, no key of the text protocol can be this one.
#define PROBE_KEY " memlane health check"
#define PROBE_TTL_S 1
// A flush or an eviction may come between a write and its read, but hardly each time.
#define PROBE_TRIES 3

static void check_queue(void *faults, const struct queue_report *queue) {
	if (queue->figures[QUEUE_polled] == 0)
		buffer_append_format(faults, "queue %u of %s has not been polled for %.1f s\n",
				     queue->queue, queue->port.text,
				     queue->figures[QUEUE_silence_seconds]);
	else if (queue->figures[QUEUE_answering] == 0)
		buffer_append_format(faults, "queue %u of %s answers no get\n", queue->queue,
				     queue->port.text);
}

static void check_open_port(struct buffer *faults, const struct port_report *port) {
	if (port->figures[PORT_link_up] == 0)
		buffer_append_format(faults, "the link of %s is down\n", port->name.text);
	if (port->figures[PORT_kernel_path_up] == 0)
		buffer_append_format(faults, "the exception port of %s is down\n", port->name.text);
	double missing_count = port->figures[PORT_missing_addresses];
	if (missing_count > 0)
		buffer_append_format(faults,
				     "%s lacks the address %s%s, so no get is answered there\n",
				     port->name.text, address_format(&port->first_missing).text,
				     missing_count > 1 ? " and others" : "");
}

static void check_port(void *faults, const struct port_report *port) {
	if (port->state == PORT_STATE_OPEN)
		check_open_port(faults, port);
	else if (port->state == PORT_STATE_MTU_REFUSED)
		buffer_append_format(faults,
				     "%s refuses XDP at its MTU of %.0f, so no lcore answers\n",
				     port->name.text, port->figures[PORT_mtu_bytes]);
	else
		buffer_append_format(faults, "the data plane is waiting for %s\n", port->name.text);
}

static void check_data_plane(const struct server *server, struct buffer *faults) {
	const struct reports *reports = server->service.reports;
	const struct store *store = cache_store(server->service.cache);
	if (!store_has_data_plane(store)) {
		if (server->settings->has_dataplane_section || reports_have_seen_queues(reports))
			buffer_append(faults, SPAN("the data plane is not running\n"));
		return;
	}
	if (reports_visit_queues(reports, check_queue, faults) == 0 &&
	    reports_data_plane_is_attached(store))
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

// False if the value was stored and then not found. The lookup is a get's, but is not counted.
static bool write_and_read_back(struct cache_worker *worker, struct span key,
				struct buffer *faults) {
	struct write_request write = {
		.key = key, .value = SPAN(""), .deadline_s = cache_deadline_s(worker, PROBE_TTL_S)};
	struct cache_result result = cache_write(worker, &write);
	if (result.status != CACHE_OK) {
		buffer_append_format(faults, "a write failed: %s\n",
				     result.status == CACHE_REJECTED ? result.rule
								     : "out of memory");
		return true;
	}
	const struct reader *reader = cache_worker_reader(worker);
	uint64_t hash = store_hash(reader->store, item_key(result.item));
	bool found = reader_peek(reader, key, hash).item == result.item;
	cache_delete(worker, &(struct delete_request){.key = key});
	return found;
}

static void check_write(struct cache_worker *worker, struct buffer *faults) {
	char storage[KEY_LIMIT_BYTES];
	struct buffer buffer = buffer_fixed(storage, sizeof(storage));
	struct span key = probe_key(cache_worker_cache(worker), &buffer);
	bool settled = false;
	for (unsigned tries = 0; tries < PROBE_TRIES && !settled; tries++) {
		cache_worker_begin(worker);
		settled = write_and_read_back(worker, key, faults);
		cache_worker_end(worker);
	}
	if (!settled)
		buffer_append(faults, SPAN("a value that was just written cannot be read\n"));
}

bool health_check(const struct server_thread *thread, struct buffer *faults) {
	size_t length = faults->length;
	check_data_plane(thread->server, faults);
	address_watch_describe(&thread->server->address_watch, faults);
	check_write(thread->cache_worker, faults);
	return faults->length == length && !faults->overflowed;
}
