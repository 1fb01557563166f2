// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-router: starts its parts in order, serves until a signal says to stop, and stops them.
// router.h says which threads there are.

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/server/acceptor.h"
#include "router/monitoring.h"
#include "router/protocol/session.h"
#include "router/reload.h"
#include "router/worker.h"

#include <errno.h>
#include <stdlib.h>

// A server's values may be larger than the router's own --max-item-size. A session bounds its
// replies by itself, so this only has to hold a few of memcached's largest.
#define OUTPUT_LIMIT_BYTES (4 * GIBIBYTE)
// Enough for the replies to any pipeline of writes. A client that has gone after asking for many
// large values is not worth fetching them all.
#define DISCARD_LIMIT_BYTES MEBIBYTE

static struct event_loop *loop_of(void *router, size_t worker) {
	return &((struct router *)router)->workers[worker].loop;
}

static void reload(void *router) {
	reloader_request(&((struct router *)router)->reloader);
}

static int run_threads(struct router *router, struct monitoring *monitoring,
		       struct process *process, struct error *error) {
	size_t count = router->settings->serving.threads;
	int status = 0;
	for (size_t i = 0; i < count && status == 0; i++)
		status = worker_open(&router->workers[i], router->routing.clients[i], error);
	for (size_t i = 0; i < count && status == 0; i++)
		status = worker_start(&router->workers[i], error);
	if (status == 0)
		status = monitoring_start(monitoring, error);
	if (status == 0)
		status = reloader_start(&router->reloader, router, error);
	if (status == 0) {
		acceptor_announce(&router->front, process);
		acceptor_run(&router->front,
			     &(struct acceptor_hooks){loop_of, NULL, reload, router},
			     &router->counters, process->signals);
		reloader_stop(&router->reloader);
	}
	router->stopping = true;
	for (size_t i = 0; i < count && router->workers[i].started; i++)
		event_loop_wake(&router->workers[i].loop);
	for (size_t i = 0; i < count; i++)
		worker_join(&router->workers[i]);
	return status;
}

// A router that finds its port taken leaves the spool untouched. The spool's files are opened last,
// so that they belong to --user.
static int open_parts(struct router *router, struct monitoring *monitoring, struct process *process,
		      struct error *error) {
	const struct router_settings *settings = router->settings;
	struct listeners *listeners = &router->front.listeners;
	uint64_t connection_limit = 0;
	// Twice the clients' descriptors leaves room for a reload.
	int status = process_fit_connections(&settings->serving, process->connection_limit,
					     2 * routing_descriptors(&router->routing, settings),
					     &connection_limit, error);
	router->front.connection_limit = connection_limit;
	if (status == 0)
		status = listeners_open(listeners, &settings->serving, error);
	if (status == 0)
		status = monitoring_open(monitoring, router, error);
	if (status == 0)
		status = spool_directory_open(&router->spool, settings, process,
					      listeners->unix_path, error);
	if (status == 0)
		status = process_drop_privileges(process, -1, listeners->unix_path, error);
	if (status == 0)
		status =
			routing_open_clients(&router->routing, settings, router->spool.path, error);
	if (status == 0 && !totals_init(&router->carried, router->routing.config))
		return error_set(error, -ENOMEM, "out of memory");
	return status;
}

static int run_router(struct router *router, struct process *process, struct error *error) {
	const struct serving_settings *serving = &router->settings->serving;
	struct monitoring monitoring = {0};
	router->workers =
		aligned_alloc(alignof(struct worker), serving->threads * sizeof(struct worker));
	if (router->workers == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < serving->threads; i++)
		worker_init(&router->workers[i], router);
	budget_init(&router->front.budget, serving->buffer_limit_bytes, 0);
	pthread_barrier_init(&router->barrier, NULL, (unsigned)serving->threads + 1);
	int status = open_parts(router, &monitoring, process, error);
	if (status == 0)
		status = run_threads(router, &monitoring, process, error);
	monitoring_close(&monitoring);
	for (size_t i = 0; i < serving->threads; i++)
		worker_close(&router->workers[i]);
	pthread_barrier_destroy(&router->barrier);
	totals_free(&router->carried);
	routing_close(&router->routing);
	spool_directory_close(&router->spool);
	listeners_close(&router->front.listeners);
	free(router->workers);
	return status;
}

static void print_config(const struct router *router) {
	const struct memlane_config *config = router->routing.config;
	router_settings_print(router->settings, stdout);
	for (size_t i = 0; i < memlane_config_server_count(config); i++)
		printf("# server %s\n", memlane_config_server(config, i)->name);
}

// Returns the exit status.
static int run(const struct router_settings *settings, struct error *error) {
	struct router router = {
		.settings = settings,
		.spool.lock = -1,
		.started_ms = clock_steady_ms(),
		.front.session_kind = &router_session_kind,
		.front.value_limit_bytes = settings->value_limit_bytes,
		.front.output_limit_bytes = OUTPUT_LIMIT_BYTES,
		.front.discard_limit_bytes = DISCARD_LIMIT_BYTES,
		.front.settings = &settings->serving,
		.front.accepting = true,
		.stats_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (routing_check_flags(settings, error) < 0)
		return EXIT_USAGE;
	// A name that does not resolve at boot may do so later. So a bad file is no EXIT_USAGE,
	// after which systemd would not try again.
	int status = routing_load(&router.routing, settings, error);
	if (status == 0)
		status = security_open(&router.front.security, &settings->serving, error);
	int failure = settings->check_config ? EXIT_USAGE : EXIT_FAILURE;
	if (status == 0 && settings->check_config) {
		print_config(&router);
	} else if (status == 0) {
		struct process process;
		status = process_begin(&process, &settings->serving, error);
		if (status == 0)
			status = run_router(&router, &process, error);
		process_end(&process);
	}
	security_close(router.front.security);
	routing_close(&router.routing);
	return status < 0 ? failure : EXIT_SUCCESS;
}

int main(int argc, char **argv) {
	struct router_settings settings;
	struct error error;
	int status =
		router_settings_load(&settings, argc, argv, &error) < 0 ? EXIT_USAGE : EXIT_SUCCESS;
	if (status == EXIT_SUCCESS && settings.print_version)
		puts("memlane-router " MEMLANE_VERSION);
	else if (status == EXIT_SUCCESS)
		status = run(&settings, &error);
	if (status != EXIT_SUCCESS)
		log_error("%s", error.text);
	return status;
}
