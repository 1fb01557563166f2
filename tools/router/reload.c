// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Everything that can fail comes first. Then all workers change their clients together, with no
// request under way. If two of them had different placements, one could delete a key on its old
// server while the other still read or stored it on the new one.

#include "router/reload.h"

#include "common/base/log.h"
#include "common/server/process.h"
#include "router/worker.h"

#include <errno.h>
#include <systemd/sd-daemon.h>

struct reload {
	struct routing routing;
	struct totals carried; // for the new config
	struct totals closing; // of the old clients
	uint64_t connection_limit;
};

static int prepare(struct reload *reload, struct router *router, struct error *error) {
	const struct router_settings *settings = router->settings;
	int status = routing_load(&reload->routing, settings, error);
	if (status < 0)
		return status;
	if (!totals_init(&reload->carried, reload->routing.config) ||
	    !totals_init(&reload->closing, router->routing.config))
		return error_set(error, -ENOMEM, "out of memory");
	// For a moment, the old clients and the new ones are open together.
	uint64_t descriptors = routing_descriptors(&router->routing, settings) +
			       routing_descriptors(&reload->routing, settings);
	status = process_fit_connections(&settings->serving, settings->serving.connection_limit,
					 descriptors, &reload->connection_limit, error);
	if (status == 0)
		status =
			routing_open_clients(&reload->routing, settings, router->spool.path, error);
	if (status == 0)
		routing_connect(&reload->routing);
	for (size_t i = 0; i < settings->serving.threads && status == 0; i++)
		status =
			worker_watch_client(&router->workers[i], reload->routing.clients[i], error);
	return status;
}

// Moves what the router keeps out of `reload`, so that the caller can free the rest.
static void apply(struct reload *reload, struct router *router) {
	for (size_t i = 0; i < router->settings->serving.threads; i++) {
		struct router_service *service = &router->workers[i].service;
		totals_add_client(&reload->closing, service->client);
		service->client = reload->routing.clients[i];
		service->client_number++;
	}
	totals_add(&reload->carried, &reload->closing);
	totals_add(&reload->carried, &router->carried);
	totals_free(&router->carried);
	router->carried = reload->carried;
	reload->carried.servers = NULL;
	routing_close(&router->routing);
	router->routing = reload->routing;
	reload->routing = (struct routing){0};
	router->front.connection_limit = reload->connection_limit;
}

static void apply_with_workers_waiting(struct reload *reload, struct router *router) {
	router->reloading = true;
	for (size_t i = 0; i < router->settings->serving.threads; i++)
		event_loop_wake(&router->workers[i].loop);
	pthread_barrier_wait(&router->barrier);
	pthread_mutex_lock(&router->stats_lock);
	apply(reload, router);
	pthread_mutex_unlock(&router->stats_lock);
	router->reloading = false;
	pthread_barrier_wait(&router->barrier);
}

static void reload_once(struct router *router) {
	const char *path = router->settings->cluster_path;
	struct reload reload = {0};
	struct error error;
	sd_notify(false, "RELOADING=1");
	router->front.reload_failed = prepare(&reload, router, &error) < 0;
	if (router->front.reload_failed) {
		log_error("%s; the old servers stay in force", error.text);
	} else {
		apply_with_workers_waiting(&reload, router);
		log_info("reloaded %s", path != NULL ? path : "--servers");
	}
	totals_free(&reload.carried);
	totals_free(&reload.closing);
	routing_close(&reload.routing);
	sd_notify(false, "READY=1");
}

static void *run(void *argument) {
	struct reloader *reloader = argument;
	while (TEMP_FAILURE_RETRY(sem_wait(&reloader->requests)) == 0) {
		// One reading of the file serves all the requests that came before it.
		while (sem_trywait(&reloader->requests) == 0)
			continue;
		if (reloader->stopping)
			break;
		reload_once(reloader->router);
	}
	return NULL;
}

int reloader_start(struct reloader *reloader, struct router *router, struct error *error) {
	reloader->router = router;
	sem_init(&reloader->requests, false, 0);
	return process_start_thread(&reloader->id, run, reloader, "router-reload", error);
}

void reloader_request(struct reloader *reloader) {
	sem_post(&reloader->requests);
}

void reloader_stop(struct reloader *reloader) {
	reloader->stopping = true;
	reloader_request(reloader);
	pthread_join(reloader->id, NULL);
	sem_destroy(&reloader->requests);
}
