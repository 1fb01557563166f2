// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/monitoring.h"

#include "common/base/log.h"
#include "common/server/process.h"
#include "router/stats.h"

#include <errno.h>
#include <event2/event.h>

int monitoring_open(struct monitoring *monitoring, struct router *router, struct error *error) {
	const char *address = router->settings->serving.metrics;
	if (address == NULL)
		return 0;
	monitoring->events = event_base_new();
	if (monitoring->events == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	monitoring->endpoint = (struct metrics_endpoint){.print_metrics = stats_print_metrics,
							 .print_health = stats_print_health,
							 .context = router};
	return metrics_endpoint_open(&monitoring->endpoint, monitoring->events, address,
				     "--metrics", error);
}

static void *run(void *argument) {
	struct monitoring *monitoring = argument;
	struct router *router = monitoring->endpoint.context;
	int status = metrics_endpoint_serve(monitoring->events, &router->stopping);
	if (status < 0)
		log_error("cannot serve metrics any more: %s", strerror(-status));
	return NULL;
}

int monitoring_start(struct monitoring *monitoring, struct error *error) {
	if (monitoring->events == NULL)
		return 0;
	int status =
		process_start_thread(&monitoring->id, run, monitoring, "router-monitor", error);
	monitoring->started = status == 0;
	return status;
}

void monitoring_close(struct monitoring *monitoring) {
	if (monitoring->started)
		pthread_join(monitoring->id, NULL);
	metrics_endpoint_close(&monitoring->endpoint);
	if (monitoring->events != NULL)
		event_base_free(monitoring->events);
}
