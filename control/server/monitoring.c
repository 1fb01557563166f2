// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/monitoring.h"

#include "cache/operations.h"
#include "common/store/lookup.h"
#include "stats/metrics.h"
#include "stats/stats.h"

#include <errno.h>
#include <event2/event.h>

// The spaces keep it apart from clients' keys, which cannot have any in the text protocol.
#define PROBE_KEY " memlane health check"
#define PROBE_TTL_S 1
// A flush or an eviction may come between the write and the read, but hardly at every try.
#define PROBE_TRIES 3

static void check_data_plane(const struct server *server, struct buffer *faults) {
	struct dataplane_view view = stats_source_dataplane(stats_source(server->service.stats));
	if (view.is_running)
		dataplane_print_faults(&view, faults);
	else if (view.has_run || server->settings->has_dataplane_section)
		buffer_append(faults, SPAN("the data plane is not running\n"));
}

// The probe is written to the wildcard pool. With --strict-pools that pool refuses all writes, so
// the key then gets the prefix of a named pool.
static struct span probe_key(const struct cache *cache, struct buffer *key) {
	const struct pool_plan *plan = &cache_settings(cache)->plan;
	if (plan->strict)
		buffer_append(key, (struct span){plan->prefixes[0].text, plan->prefixes[0].length});
	buffer_append(key, SPAN(PROBE_KEY));
	return buffer_span(key);
}

// False if the value was stored and then not found. The lookup is the same as in a get, but
// counts no hit or miss.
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
	bool found = lookup_of(cache_worker_reader(worker), key).item == result.item;
	cache_delete(worker, &(struct delete_request){.key = key});
	return found;
}

static void check_write(struct cache_worker *worker, struct buffer *faults) {
	char storage[KEY_LIMIT_BYTES];
	struct buffer buffer = buffer_fixed(storage, sizeof(storage));
	struct span key = probe_key(cache_worker_cache(worker), &buffer);
	bool is_conclusive = false;
	for (unsigned tries = 0; tries < PROBE_TRIES && !is_conclusive; tries++) {
		cache_worker_begin(worker);
		is_conclusive = write_and_read_back(worker, key, faults);
		cache_worker_end(worker);
	}
	if (!is_conclusive)
		buffer_append(faults, SPAN("a value that was just written cannot be read\n"));
}

// Appends a line for each fault, and returns true if there is none.
static bool check_health(const struct server_thread *thread, struct buffer *faults) {
	size_t length = faults->length;
	check_data_plane(thread->server, faults);
	outage_watch_describe(&thread->server->outage_watch, faults);
	check_write(thread->cache_worker, faults);
	return faults->length == length && !faults->overflowed;
}

static bool print_health(void *thread, struct buffer *page) {
	thread_begin_work(thread);
	bool healthy = check_health(thread, page);
	thread_end_work(thread);
	if (healthy)
		buffer_append(page, SPAN("healthy\n"));
	return healthy;
}

static bool print_metrics(void *argument, struct buffer *page) {
	struct server_thread *thread = argument;
	thread_begin_work(thread);
	bool healthy = check_health(thread, page);
	buffer_truncate(page, 0); // the faults are not part of this page
	metrics_print(stats_source(thread->server->service.stats), thread->cache_worker, healthy,
		      page);
	thread_end_work(thread);
	return true;
}

int monitoring_open(struct monitoring *monitoring, struct error *error) {
	monitoring->events = event_base_new();
	if (monitoring->events == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	monitoring->endpoint = (struct metrics_endpoint){.print_metrics = print_metrics,
							 .print_health = print_health,
							 .context = &monitoring->thread};
	return metrics_endpoint_open(&monitoring->endpoint, monitoring->events,
				     monitoring->thread.server->settings->serving.metrics,
				     "--metrics", error);
}

void monitoring_close(struct monitoring *monitoring) {
	metrics_endpoint_close(&monitoring->endpoint);
	if (monitoring->events != NULL)
		event_base_free(monitoring->events);
}

// libevent does the sleeping here, so the thread works only while it prints a page.
int monitoring_run(struct server_thread *thread) {
	struct event_base *events = ((struct monitoring *)thread)->events;
	thread_end_work(thread);
	int status = metrics_endpoint_serve(events, &thread->stopping);
	thread_begin_work(thread);
	return status;
}
