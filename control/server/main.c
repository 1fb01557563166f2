// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-control: starts the control plane's parts in order, serves until a signal says to stop,
// and stops them. server.h says which threads there are.

#include "cache/value_ref.h"
#include "common/base/fd_store.h"
#include "common/base/futex.h"
#include "common/config/last_good.h"
#include "common/server/acceptor.h"
#include "common/server/process.h"
#include "server/client_session.h"
#include "server/maintenance.h"
#include "server/monitoring.h"
#include "server/reload.h"
#include "server/restart.h"
#include "server/server_stats.h"
#include "server/udp_socket.h"
#include "server/worker.h"
#include "stats/stats.h"

#include <errno.h>
#include <stdlib.h>

// A client that has gone may have left deletes behind its gets. Replies that are thrown away cost
// little here, so this lets it have asked for many large values.
#define DISCARD_LIMIT_BYTES (64 * MEBIBYTE)

// Gives the workers the clients that have waited through a restart. None is refused at
// --conn-limit, since the requests that it has already sent would be lost.
static int assign_waiting_clients(struct server *server, struct error *error) {
	struct suspended_list waiting = {0};
	int status = restart_collect_clients(server, &waiting, error);
	for (struct suspended_connection *next; (next = suspended_list_pop(&waiting)) != NULL;) {
		struct worker *worker = &server->workers[server->front.connection_count++ %
							 server->settings->serving.threads];
		outage_watch_add_connection(&server->outage_watch, next->descriptor);
		SLIST_INSERT_HEAD(&worker->suspended, next, link);
	}
	return status;
}

static int start_workers(struct server *server, struct error *error) {
	int status = 0;
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		worker_init(&server->workers[i], server);
	for (size_t i = 0; i < server->settings->serving.threads && status == 0; i++)
		status = worker_open(&server->workers[i], error);
	if (status == 0)
		status = assign_waiting_clients(server, error);
	for (size_t i = 0; i < server->settings->serving.threads && status == 0; i++)
		status = thread_start(&server->workers[i].thread, "memlane-worker", error);
	return status;
}

static void save_connections(struct server *server) {
	struct suspended_list all = {0};
	struct error error;
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		for (struct suspended_connection *next;
		     (next = suspended_list_pop(&server->workers[i].suspended)) != NULL;)
			SLIST_INSERT_HEAD(&all, next, link);
	struct suspended_ids ids = {cache_store(server->service.cache)->hash_seed,
				    listeners_id(&server->front.listeners, false)};
	if (suspended_list_save(&all, ids, &error) < 0)
		log_warning("%s", error.text);
	suspended_list_clear(&all);
}

// For `stats conns` a worker reads the others' lists of connections, so all workers end before any
// is closed.
static void stop_workers(struct server *server, bool has_served) {
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		worker_stop(&server->workers[i]);
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		thread_join(&server->workers[i].thread);
	if (has_served && !server->failed && fd_store_exists())
		save_connections(server);
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		worker_close(&server->workers[i]);
}

static struct event_loop *loop_of(void *server, size_t worker) {
	return &((struct server *)server)->workers[worker].loop;
}

static void note_connection(void *server, int descriptor) {
	outage_watch_add_connection(&((struct server *)server)->outage_watch, descriptor);
}

static void reload(void *server) {
	reload_run(server);
}

static int accept_clients(struct server *server, struct process *process, struct error *error) {
	struct cache_worker *cache_worker = cache_worker_join(server->service.cache);
	if (cache_worker == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	server->main_worker = cache_worker;
	last_good_started(server->config_copy);
	acceptor_announce(&server->front, process);
	acceptor_run(&server->front,
		     &(struct acceptor_hooks){loop_of, note_connection, reload, server},
		     cache_worker_reader(cache_worker)->counters, process->signals);
	cache_worker_leave(cache_worker);
	return 0;
}

static int run_threads(struct server *server, struct process *process, struct error *error) {
	int status = start_workers(server, error);
	if (status == 0)
		status = thread_start(server->maintenance, "memlane-maint", error);
	if (status == 0 && server->settings->cache.store_path != NULL)
		status = thread_start(server->handoffs, "memlane-handoff", error);
	if (status == 0 && server->settings->serving.metrics != NULL)
		status = thread_start(server->monitoring, "memlane-monitor", error);
	if (status == 0)
		status = accept_clients(server, process, error);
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
	settings.on_eviction = stats_note_evicted;
	settings.eviction_context = server->service.stats;
	int status = cache_open(&settings, &server->service.cache, error);
	if (status < 0)
		return status;
	const struct store *store = cache_store(server->service.cache);
	udp_acl_publish(&server->acl, &server->settings->udp, store);
	outage_watch_init(&server->outage_watch, &server->front.listeners, &store->header->run);
	status = process_drop_privileges(process,
					 settings.store_path != NULL ? store->descriptor : -1,
					 server->front.listeners.unix_path, error);
	if (status == 0) {
		server_stats_start(server);
		status = run_threads(server, process, error);
	}
	cache_close(server->service.cache);
	return status;
}

// An exception port gets its addresses from the data plane, which starts after us. So a socket on
// one of them must be bound with IP_FREEBIND, before the address exists.
static int read_dataplane_addresses(struct listeners *listeners, const struct config *config,
				    struct error *error) {
	for (const struct config_entry *entry = config->entries; entry; entry = entry->next)
		if (strcmp(entry->section, "dataplane") == 0 &&
		    strcmp(entry->key, "address") == 0 &&
		    network_list_parse(&listeners->dataplane_addresses, entry->value, error) < 0)
			return config_blame(config, entry->line, error);
	return 0;
}

// The sockets are opened before the store. Clients can then queue while the store is rebuilt, and
// a server that finds its port taken leaves the store untouched.
static int open_sockets(struct server *server, struct monitoring *monitoring, struct error *error) {
	const struct control_settings *settings = server->settings;
	server->front.listeners.udp =
		(struct udp_ports){settings->udp_port, settings->udp.port_count};
	int status = settings->serving.unix_path == NULL
			     ? read_dataplane_addresses(&server->front.listeners, &settings->config,
							error)
			     : 0;
	if (status == 0)
		status = listeners_open(&server->front.listeners, &settings->serving, error);
	if (status == 0)
		status = listeners_udp_networks(&server->front.listeners, &server->udp_networks,
						error);
	if (status == 0 && server->settings->serving.metrics != NULL)
		status = monitoring_open(monitoring, error);
	return status < 0 ? status
			  : udp_acl_init(&server->acl, &server->settings->udp,
					 &server->udp_networks, error);
}

static size_t copied_bytes(const struct front_end *front) {
	return value_refs_copied_bytes(((const struct server *)front)->service.cache);
}

static int run_server(struct control_settings *settings, struct process *process,
		      struct error *error) {
	struct server server = {
		.settings = settings,
		.change_lock = PTHREAD_MUTEX_INITIALIZER,
		.service.stats = stats_create(),
		.service.protocol = settings->serving.protocol,
		.workers = aligned_alloc(alignof(struct worker),
					 settings->serving.threads * sizeof(struct worker)),
		.config_copy = last_good_copy(settings->config_path),
		.front.session_kind = &client_session_kind,
		.front.value_limit_bytes = settings->cache.value_limit_bytes,
		.front.output_limit_bytes = settings->cache.value_limit_bytes + LONG_LINE_BYTES,
		.front.discard_limit_bytes = DISCARD_LIMIT_BYTES,
		.front.copied_bytes = copied_bytes,
		.front.settings = &settings->serving,
		.front.connection_limit = process->connection_limit,
		.front.accepting = true,
		.front.reload_failed = last_good_in_use() >= 0,
	};
	struct server_thread maintenance = thread_of(&server, maintenance_run);
	struct server_thread handoffs = thread_of(&server, udp_socket_run_handoffs);
	struct monitoring monitoring = {.thread = thread_of(&server, monitoring_run)};
	server.maintenance = &maintenance;
	server.handoffs = &handoffs;
	server.monitoring = &monitoring.thread;
	// Copies for slow readers may take as much memory as the store has before writes wait.
	// memcached pins such values in its cache, so by then it could not store a write either.
	budget_init(&server.front.budget, settings->serving.buffer_limit_bytes,
		    settings->cache.size_bytes);
	server_apply_settings(&server);
	int status = server.service.stats != NULL && server.workers != NULL
			     ? security_open(&server.front.security, &settings->serving, error)
			     : error_set(error, -ENOMEM, "out of memory");
	server.service.security = server.front.security;
	if (status == 0)
		status = open_sockets(&server, &monitoring, error);
	if (status == 0)
		status = run_cache(&server, process, error);
	monitoring_close(&monitoring);
	config_free(&server.reloaded_config);
	udp_acl_free(&server.acl);
	security_close(server.front.security);
	listeners_close(&server.front.listeners);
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
		if (security_check(&settings->serving, error) < 0)
			return EXIT_USAGE;
		control_settings_print(settings, stdout);
	} else {
		struct process process;
		if (settings->cache.lock_memory)
			process_raise_limit(RLIMIT_MEMLOCK, RLIM_INFINITY);
		status = process_begin(&process, &settings->serving, error);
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
