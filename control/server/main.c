// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-control: starts the control plane's parts in order, serves until a signal says to stop,
// and stops them. server.h says which threads there are.

#include "common/base/fd_store.h"
#include "common/base/futex.h"
#include "common/config/last_good.h"
#include "server/acceptor.h"
#include "server/maintenance.h"
#include "server/monitoring.h"
#include "server/process.h"
#include "server/restart.h"
#include "server/server_stats.h"
#include "server/udp_socket.h"
#include "server/worker.h"
#include "stats/stats.h"

#include <errno.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

// Gives the workers the clients that have waited through a restart. None is refused at
// --conn-limit, since the requests that it has already sent would be lost.
static int assign_waiting_clients(struct server *server, struct error *error) {
	struct suspended_list waiting = {0};
	int status = restart_collect_clients(server, &waiting, error);
	for (struct suspended_connection *next; (next = suspended_list_pop(&waiting)) != NULL;) {
		struct worker *worker =
			&server->workers[server->connection_count++ % server->settings->threads];
		outage_watch_add_connection(&server->outage_watch, next->descriptor);
		SLIST_INSERT_HEAD(&worker->suspended, next, link);
	}
	return status;
}

static int start_workers(struct server *server, struct error *error) {
	int status = 0;
	for (size_t i = 0; i < server->settings->threads; i++)
		worker_init(&server->workers[i], server);
	for (size_t i = 0; i < server->settings->threads && status == 0; i++)
		status = worker_open(&server->workers[i], error);
	if (status == 0)
		status = assign_waiting_clients(server, error);
	for (size_t i = 0; i < server->settings->threads && status == 0; i++)
		status = thread_start(&server->workers[i].thread, "memlane-worker", error);
	return status;
}

static void save_connections(struct server *server) {
	struct suspended_list all = {0};
	struct error error;
	for (size_t i = 0; i < server->settings->threads; i++)
		for (struct suspended_connection *next;
		     (next = suspended_list_pop(&server->workers[i].suspended)) != NULL;)
			SLIST_INSERT_HEAD(&all, next, link);
	struct suspended_ids ids = {cache_store(server->service.cache)->hash_seed,
				    listeners_id(&server->listeners, false)};
	if (suspended_list_save(&all, ids, &error) < 0)
		log_warning("%s", error.text);
	suspended_list_clear(&all);
}

// For `stats conns` a worker reads the others' lists of connections, so all workers end before any
// is closed.
static void stop_workers(struct server *server, bool has_served) {
	for (size_t i = 0; i < server->settings->threads; i++)
		worker_stop(&server->workers[i]);
	for (size_t i = 0; i < server->settings->threads; i++)
		thread_join(&server->workers[i].thread);
	if (has_served && !server->failed && fd_store_exists())
		save_connections(server);
	for (size_t i = 0; i < server->settings->threads; i++)
		worker_close(&server->workers[i]);
}

static void log_listeners(const struct listeners *listeners) {
	for (size_t i = 0; i < listeners->count; i++)
		log_info("serving %s",
			 socket_name_of(&listeners->sockets[i].address, listeners->sockets[i].type)
				 .text);
}

static int run_threads(struct server *server, struct process *process, struct error *error) {
	int status = start_workers(server, error);
	if (status == 0)
		status = thread_start(server->maintenance, "memlane-maint", error);
	if (status == 0 && server->settings->cache.store_path != NULL)
		status = thread_start(server->handoffs, "memlane-handoff", error);
	if (status == 0 && server->settings->metrics != NULL)
		status = thread_start(server->monitoring, "memlane-monitor", error);
	if (status == 0) {
		if (server->settings->verbosity > 0)
			log_listeners(&server->listeners);
		listeners_keep(&server->listeners);
		control_settings_log_default_listen(server->settings);
		process_announce_ready(process);
		status = acceptor_run(server, process->signals, error);
		sd_notify(false, "STOPPING=1");
	}
	server->monitoring->stopping = true;
	server->handoffs->stopping = true;
	store_wake_handoff_consumer(cache_store(server->service.cache));
	stop_workers(server, status == 0);
	thread_join(server->handoffs);
	thread_join(server->monitoring);
	// This thread stops last, since a write may be waiting for memory that it reclaims.
	server->maintenance->stopping = true;
	futex_wake(&server->maintenance->stopping);
	thread_join(server->maintenance);
	return status == 0 && server->failed ? error_set(error, -EIO, "stopped after a failure")
					     : status;
}

static int run_cache(struct server *server, struct process *process, struct error *error) {
	struct cache_settings settings = server->settings->cache;
	settings.owner_id = process->user_id;
	settings.suspended_store_id = suspended_list_peek_ids().store;
	settings.on_eviction = stats_note_eviction;
	settings.eviction_context = server->service.stats;
	int status = cache_open(&settings, &server->service.cache, error);
	if (status < 0)
		return status;
	const struct store *store = cache_store(server->service.cache);
	outage_watch_init(&server->outage_watch, &server->listeners, &store->header->run);
	status = process_drop_privileges(process, store->descriptor, server->listeners.unix_path,
					 error);
	if (status == 0) {
		server_stats_start(server);
		status = run_threads(server, process, error);
	}
	cache_close(server->service.cache);
	return status;
}

// The sockets are opened before the store. Clients can then queue while the store is rebuilt, and
// a server that finds its port taken leaves the store untouched.
static int open_sockets(struct server *server, struct monitoring *monitoring, struct error *error) {
	int status = listeners_open(&server->listeners, server->settings, error);
	if (status == 0)
		status = listeners_udp_networks(&server->listeners, &server->udp_networks, error);
	if (status == 0 && server->settings->metrics != NULL)
		status = monitoring_open(monitoring, error);
	return status < 0 ? status
			  : udp_acl_init(&server->acl, &server->settings->udp,
					 &server->udp_networks, error);
}

static int run_server(struct control_settings *settings, struct process *process,
		      struct error *error) {
	struct server server = {
		.settings = settings,
		.service.stats = stats_create(),
		.service.protocol = settings->protocol,
		.workers = aligned_alloc(alignof(struct worker),
					 settings->threads * sizeof(struct worker)),
		.connection_limit = process->connection_limit,
		.accepting = true,
		.reload_failed = last_good_in_use() >= 0,
	};
	struct server_thread maintenance = thread_of(&server, maintenance_run);
	struct server_thread handoffs = thread_of(&server, udp_socket_run_handoffs);
	struct monitoring monitoring = {.thread = thread_of(&server, monitoring_run)};
	server.maintenance = &maintenance;
	server.handoffs = &handoffs;
	server.monitoring = &monitoring.thread;
	// Copies for slow readers may take as much memory as the store has before writes wait.
	// memcached pins such values in its cache, so by then it could not store a write either.
	budget_init(&server.budget, settings->buffer_limit_bytes, settings->cache.size_bytes);
	server_apply_settings(&server);
	int status = server.service.stats != NULL && server.workers != NULL
			     ? open_sockets(&server, &monitoring, error)
			     : error_set(error, -ENOMEM, "out of memory");
	if (status == 0)
		status = run_cache(&server, process, error);
	monitoring_close(&monitoring);
	config_free(&server.reloaded_config);
	udp_acl_free(&server.acl);
	listeners_close(&server.listeners);
	free(server.workers);
	if (server.service.stats != NULL)
		stats_destroy(server.service.stats);
	return status;
}

static int run(struct control_settings *settings, struct error *error) {
	int status = 0;
	if (settings->print_version) {
		puts("memlane-control " MEMLANE_VERSION);
	} else if (settings->check_config) {
		control_settings_print(settings, stdout);
	} else {
		struct process process;
		status = process_begin(&process, settings, error);
		if (status == 0)
			status = run_server(settings, &process, error);
		process_end(&process);
	}
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv) {
	struct control_settings settings;
	struct error error;
	bool usable = control_settings_load(&settings, NULL, argc, argv, &error) == 0;
	int status = usable ? run(&settings, &error) : EXIT_USAGE;
	if (status != EXIT_SUCCESS) {
		log_error("%s", error.text);
		// systemd restarts a unit after EXIT_FAILURE but not after EXIT_USAGE, and it takes
		// a restart to try the last good config file.
		if (last_good_try_next(settings.config_path))
			status = EXIT_FAILURE;
	}
	control_settings_free(&settings);
	return status;
}
