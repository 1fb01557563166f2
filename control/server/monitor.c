// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread that serves /metrics and /health over HTTP.

#include "server/health.h"
#include "stats/metrics.h"

#include <errno.h>
#include <event2/event.h>

// How long the thread may take to notice a stop.
#define PAUSE_MS 100

static bool print_health(void *thread, struct buffer *page) {
	thread_begin_turn(thread);
	bool healthy = health_check(thread, page);
	thread_end_turn(thread);
	if (healthy)
		buffer_append(page, SPAN("healthy\n"));
	return healthy;
}

static bool print_metrics(void *argument, struct buffer *page) {
	struct server_thread *thread = argument;
	thread_begin_turn(thread);
	bool healthy = health_check(thread, page);
	buffer_truncate(page, 0);
	metrics_print(thread->server->service.reports, healthy, page);
	thread_end_turn(thread);
	return true;
}

int monitor_open(struct server *server, struct error *error) {
	server->monitor_events = event_base_new();
	if (server->monitor_events == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	server->metrics_endpoint = (struct metrics_endpoint){.print_metrics = print_metrics,
							     .print_health = print_health,
							     .context = &server->monitor};
	return metrics_endpoint_open(&server->metrics_endpoint, server->monitor_events,
				     server->settings->metrics, "--metrics", error);
}

void monitor_close(struct server *server) {
	metrics_endpoint_close(&server->metrics_endpoint);
	if (server->monitor_events != NULL)
		event_base_free(server->monitor_events);
}

int monitor_run(struct server_thread *thread) {
	struct event_base *events = thread->server->monitor_events;
	int status = 0;
	thread_end_turn(thread);
	while (!thread->stopping && status == 0)
		if (event_base_loopexit(events, &(struct timeval){.tv_usec = PAUSE_MS * 1000L}) <
			    0 ||
		    event_base_dispatch(events) < 0)
			status = -ENOMEM;
	thread_begin_turn(thread);
	return status;
}
