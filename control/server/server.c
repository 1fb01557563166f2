// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Starts and stops the control plane's parts, in order.

#include "server/server.h"

#include "common/base/fd_store.h"
#include "common/config/last_good.h"
#include "server/outage.h"
#include "server/process.h"
#include "server/worker.h"
#include "stats/reports.h"

#include <errno.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

// None is turned away at --conn-limit, since its requests would be lost.
static int deal_out_waiting(struct server *server, struct error *error) {
	struct suspended_list waiting = {0};
	int status = outage_end_restart(server, &waiting, error);
	for (struct suspended_connection *next; (next = suspended_pop(&waiting)) != NULL;) {
		struct worker *worker =
			&server->workers[server->connection_count++ % server->settings->threads];
		address_watch_add_connection(&server->address_watch, next->descriptor);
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
		status = deal_out_waiting(server, error);
	for (size_t i = 0; i < server->settings->threads && status == 0; i++)
		status = thread_start(&server->workers[i].thread, "memlane-worker", error);
	return status;
}

static void hand_over(struct server *server) {
	struct suspended_list all = {0};
	struct error error;
	for (size_t i = 0; i < server->settings->threads; i++)
		for (struct suspended_connection *next;
		     (next = suspended_pop(&server->workers[i].suspended)) != NULL;)
			SLIST_INSERT_HEAD(&all, next, link);
	struct handover_ids ids = {cache_store(server->service.cache)->hash_seed,
				   listeners_id(&server->listeners, false)};
	if (handover_send(&all, ids, &error) < 0)
		log_warning("%s", error.text);
	suspended_list_clear(&all);
}

// Workers read one another's lists, so all end before any is closed.
static void stop_workers(struct server *server, bool has_served) {
	for (size_t i = 0; i < server->settings->threads; i++)
		worker_stop(&server->workers[i]);
	for (size_t i = 0; i < server->settings->threads; i++)
		thread_join(&server->workers[i].thread);
	if (has_served && !server->failed && fd_store_exists())
		hand_over(server);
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
		status = thread_start(&server->maintenance, "memlane-upkeep", error);
	if (status == 0 && server->settings->cache.store_path != NULL)
		status = thread_start(&server->handoffs, "memlane-handoff", error);
	if (status == 0 && server->settings->metrics != NULL)
		status = thread_start(&server->monitor, "memlane-monitor", error);
	if (status == 0) {
		if (server->settings->verbosity > 0)
			log_listeners(&server->listeners);
		listeners_keep(&server->listeners);
		control_settings_log_default_listen(server->settings);
		process_announce_ready(process);
		status = acceptor_run(server, process->signals, error);
		sd_notify(false, "STOPPING=1");
	}
	server->monitor.stopping = true;
	server->handoffs.stopping = true;
	store_wake_handoff_consumer(cache_store(server->service.cache));
	stop_workers(server, status == 0);
	thread_join(&server->handoffs);
	thread_join(&server->monitor);
	// Last, since a write that is under way may be waiting for the memory that it frees.
	server->maintenance.stopping = true;
	futex_wake(&server->maintenance.stopping);
	thread_join(&server->maintenance);
	return status == 0 && server->failed ? error_set(error, -EIO, "stopped after a failure")
					     : status;
}

static int run_cache(struct server *server, struct process *process, struct error *error) {
	struct cache_settings settings = server->settings->cache;
	settings.owner_id = process->user_id;
	settings.handover_store_id = handover_peek().store;
	settings.on_eviction = reports_note_eviction;
	settings.eviction_context = server->service.reports;
	int status = cache_open(&settings, &server->service.cache, error);
	if (status < 0)
		return status;
	const struct store *store = cache_store(server->service.cache);
	address_watch_init(&server->address_watch, &server->listeners, &store->header->run);
	status = process_settle(process, store->descriptor, server->listeners.unix_path, error);
	if (status == 0) {
		facts_start_reports(server);
		status = run_threads(server, process, error);
	}
	cache_close(server->service.cache);
	return status;
}

// Sockets come before the store: clients queue while it is rebuilt, and a clash leaves it
// untouched.
static int open_sockets(struct server *server, struct error *error) {
	int status = listeners_open(&server->listeners, server->settings, error);
	if (status == 0)
		status = listeners_udp_networks(&server->listeners, &server->udp_networks, error);
	if (status == 0 && server->settings->metrics != NULL)
		status = monitor_open(server, error);
	return status < 0 ? status
			  : udp_acl_init(&server->acl, &server->settings->udp,
					 &server->udp_networks, error);
}

void server_apply_settings(struct server *server) {
	const struct control_settings *settings = server->settings;
	server->service.flush_disabled = settings->flush_disabled;
	server->service.dumps_disabled = settings->dumps_disabled;
	server->service.udp_writes = settings->udp.writes;
	server->budget.limit_bytes = settings->buffer_limit_bytes;
}

static int run_process(struct control_settings *settings, struct process *process,
		       struct error *error) {
	struct server server = {
		.settings = settings,
		.service.reports = reports_create(),
		.service.protocol = settings->protocol,
		.workers = aligned_alloc(alignof(struct worker),
					 settings->threads * sizeof(struct worker)),
		.maintenance = thread_of(&server, maintenance_run),
		.handoffs = thread_of(&server, handoffs_run),
		.monitor = thread_of(&server, monitor_run),
		.connection_limit = process->connection_limit,
		.accepting = true,
		.reload_failed = last_good_in_use() >= 0,
	};
	// memcached keeps such values in its cache, and so has no room for a write either by then.
	budget_init(&server.budget, settings->buffer_limit_bytes, settings->cache.size_bytes);
	server_apply_settings(&server);
	int status = server.service.reports != NULL && server.workers != NULL
			     ? open_sockets(&server, error)
			     : error_set(error, -ENOMEM, "out of memory");
	if (status == 0)
		status = run_cache(&server, process, error);
	monitor_close(&server);
	config_free(&server.reloaded_config);
	udp_acl_free(&server.acl);
	listeners_close(&server.listeners);
	free(server.workers);
	if (server.service.reports != NULL)
		reports_destroy(server.service.reports);
	return status;
}

int server_run(struct control_settings *settings, struct error *error) {
	struct process process;
	int status = process_begin(&process, settings, error);
	if (status == 0)
		status = run_process(settings, &process, error);
	process_end(&process);
	return status;
}
