// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/daemon.h"

#include "common/net/metrics_endpoint.h"
#include "sync/delivery/courier.h"
#include "sync/mariadb/scanner.h"
#include "sync/metrics.h"
#include "sync/source.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <systemd/sd-daemon.h>

#define TICK_MS 50
#define SAVE_INTERVAL_MS 200
#define RECONNECT_MS 500

struct daemon {
	struct halt halt;
	struct dispatcher dispatcher;
	struct ledger ledger;
	struct scanner scanner;
	const struct source_driver *driver;
	struct source source;
	struct position drain_target;

	struct memlane_client *client;
	struct couriers couriers;
	struct verifier verifier;
	struct event_base *base;
	struct metrics_endpoint metrics;
	struct event *events[4];
};

static void log_position(const struct daemon *daemon, const char *lead) {
	char storage[POSITION_TEXT_BYTES];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	position_format(&daemon->source.position, daemon->dispatcher.settings->source, &text);
	log_info("%s '%.*s'", lead, SPAN_FORMAT(text));
}

static int follow_once(struct daemon *daemon, struct error *error) {
	struct source *source = &daemon->source;
	log_position(daemon, "following the log from");
	daemon->dispatcher.counters.source_up = 1;
	int status = daemon->driver->follow(source, error);
	daemon->dispatcher.counters.source_up = 0;
	if (status != -ESTALE)
		return status;
	struct error cause = *error;
	daemon->driver->disconnect(source);
	status = daemon->driver->connect(source, error);
	if (status < 0)
		return status;
	*error = cause;
	return dispatcher_lose_log(&daemon->dispatcher, &source->position, &source->after_gap,
				   error);
}

static void *follow_source(void *context) {
	struct daemon *daemon = context;
	struct log_limit warnings = {0};
	struct error error;
	int status = 0;
	while (!daemon->halt.requested && (status == 0 || status == -EAGAIN)) {
		if (status == 0) {
			status = follow_once(daemon, &error);
			continue;
		}
		if (log_limit_allows(&warnings))
			log_warning("%s; trying again", error.text);
		daemon->driver->disconnect(&daemon->source);
		if (halt_sleep(&daemon->halt, RECONNECT_MS))
			status = daemon->driver->connect(&daemon->source, &error);
	}
	halt_request(&daemon->halt, status == -ECANCELED || status == -EAGAIN ? 0 : status, &error);
	return NULL;
}

static bool is_drained(struct daemon *daemon) {
	struct dispatcher *dispatcher = &daemon->dispatcher;
	pthread_mutex_lock(&dispatcher->lock);
	// A saved position beyond the log's end is a gap that the source has yet to meet.
	bool drained = position_covers(&dispatcher->saved, &daemon->drain_target) &&
		       dispatcher->is_in_log && !scanner_has_work(&daemon->scanner);
	for (size_t i = 0; i < dispatcher->count; i++)
		drained &= !dispatcher->destinations[i].owes_flush;
	pthread_mutex_unlock(&dispatcher->lock);
	return drained;
}

// A thread of its own, so that a slow disk delays no delivery.
static void *keep_position(void *context) {
	struct daemon *daemon = context;
	struct error error;
	while (halt_sleep(&daemon->halt, SAVE_INTERVAL_MS)) {
		int status = ledger_save(&daemon->ledger, &error);
		if (status < 0 || (daemon->dispatcher.settings->drain && is_drained(daemon)))
			halt_request(&daemon->halt, status, &error);
	}
	return NULL;
}

static void *scan_tables(void *context) {
	scanner_run(&((struct daemon *)context)->scanner);
	return NULL;
}

static void on_event(evutil_socket_t descriptor, short what, void *context) {
	struct daemon *daemon = context;
	if (what & EV_SIGNAL)
		halt_request(&daemon->halt, 0, NULL);
	else if (descriptor == daemon->dispatcher.wake_descriptor)
		eventfd_read(descriptor, &(eventfd_t){0});
}

static int open_loop(struct daemon *daemon, struct error *error) {
	const struct {
		int descriptor;
		short what;
	} watched[ARRAY_LENGTH(daemon->events)] = {
		{memlane_client_descriptor(daemon->client), EV_READ},
		{daemon->dispatcher.wake_descriptor, EV_READ},
		{SIGTERM, EV_SIGNAL},
		{SIGINT, EV_SIGNAL},
	};
	daemon->base = event_base_new();
	for (size_t i = 0; i < ARRAY_LENGTH(watched); i++) {
		if (daemon->base != NULL)
			daemon->events[i] =
				event_new(daemon->base, watched[i].descriptor,
					  (short)(watched[i].what | EV_PERSIST), on_event, daemon);
		if (daemon->events[i] == NULL || event_add(daemon->events[i], NULL) < 0)
			return error_set(error, -ENOMEM, "cannot set up the event loop");
	}
	if (daemon->dispatcher.settings->metrics_address == NULL)
		return 0;
	daemon->metrics = (struct metrics_endpoint){.print_metrics = metrics_print,
						    .context = &daemon->verifier};
	return metrics_endpoint_open(&daemon->metrics, daemon->base,
				     daemon->dispatcher.settings->metrics_address, "metrics",
				     error);
}

static void deliver(struct daemon *daemon) {
	while (!daemon->halt.requested) {
		int due_ms = memlane_client_timeout_ms(daemon->client);
		long wait_ms = due_ms < 0 ? TICK_MS : MIN(due_ms, TICK_MS);
		event_add(daemon->events[0], &(struct timeval){.tv_usec = wait_ms * 1000});
		event_base_loop(daemon->base, EVLOOP_ONCE);
		memlane_client_process(daemon->client, 0);
		couriers_run(&daemon->couriers);
		verifier_run(&daemon->verifier);
	}
	// Under the lock, so that no thread is between its look at `halt` and its wait.
	pthread_mutex_lock(&daemon->dispatcher.lock);
	pthread_cond_broadcast(&daemon->dispatcher.room);
	pthread_mutex_unlock(&daemon->dispatcher.lock);
}

static int open_position(struct daemon *daemon, struct error *error) {
	int status = ledger_open(&daemon->ledger, &daemon->dispatcher, error);
	if (status < 0)
		return status;
	int loaded = ledger_load(&daemon->ledger, error);
	if (loaded < 0 && loaded != -ENOENT)
		return loaded;
	position_copy(&daemon->source.position, &daemon->dispatcher.read);
	status = daemon->driver->connect(&daemon->source, error);
	if (status < 0)
		return status;
	if (loaded == -ENOENT) {
		ledger_begin_at(&daemon->ledger, &daemon->source.first);
		position_copy(&daemon->source.position, &daemon->source.first);
	}
	position_copy(&daemon->drain_target, &daemon->source.end);
	return ledger_save(&daemon->ledger, error);
}

static int open_parts(struct daemon *daemon, const struct sync_settings *settings,
		      const struct memlane_config *cluster, struct error *error) {
	struct dispatcher *dispatcher = &daemon->dispatcher;
	daemon->driver = settings->source == SOURCE_KAFKA ? &kafka_driver : &mariadb_driver;
	daemon->source.dispatcher = dispatcher;
	daemon->scanner.ledger = &daemon->ledger;
	struct memlane_error cause;
	// Our writes pass by the library's queue, but our backlogs and position file replay them.
	static const char *const client_settings[] = {"replays-deletes=yes", NULL};
	daemon->client = memlane_client_open(
		cluster, MEMLANE_CLIENT_OPTIONS(.settings = client_settings), &cause);
	if (daemon->client == NULL)
		return error_set(error, -EINVAL, "%s", cause.text);
	if (dispatcher_open(dispatcher, settings, cluster, &daemon->halt, error) < 0 ||
	    couriers_open(&daemon->couriers, dispatcher, daemon->client, error) < 0 ||
	    verifier_open(&daemon->verifier, dispatcher, daemon->client, error) < 0)
		return -ENOMEM;
	dispatcher->counters.bootstrap_percent = 100;
	int status = open_loop(daemon, error);
	return status < 0 ? status : open_position(daemon, error);
}

static void close_parts(struct daemon *daemon) {
	daemon->driver->disconnect(&daemon->source);
	ledger_close(&daemon->ledger);
	metrics_endpoint_close(&daemon->metrics);
	for (size_t i = 0; i < ARRAY_LENGTH(daemon->events) && daemon->events[i] != NULL; i++)
		event_free(daemon->events[i]);
	if (daemon->base != NULL)
		event_base_free(daemon->base);
	verifier_close(&daemon->verifier);
	couriers_close(&daemon->couriers);
	if (daemon->client != NULL)
		memlane_client_close(daemon->client);
	dispatcher_close(&daemon->dispatcher);
}

static int run_threads(struct daemon *daemon, struct error *error) {
	void *(*const jobs[])(void *) = {follow_source, keep_position, scan_tables};
	pthread_t threads[ARRAY_LENGTH(jobs)];
	size_t count = 0;
	while (count < ARRAY_LENGTH(jobs) &&
	       pthread_create(&threads[count], NULL, jobs[count], daemon) == 0)
		count++;
	if (count < ARRAY_LENGTH(jobs))
		halt_request(&daemon->halt, error_set(error, -EIO, "cannot start a thread"), error);
	sd_notify(false, "READY=1");
	deliver(daemon);
	sd_notify(false, "STOPPING=1");
	while (count > 0)
		pthread_join(threads[--count], NULL);
	halt_request(&daemon->halt, ledger_save(&daemon->ledger, error), error);
	*error = daemon->halt.error;
	return daemon->halt.status;
}

int daemon_run(const struct sync_settings *settings, const struct memlane_config *cluster,
	       struct error *error) {
	struct daemon *daemon = calloc(1, sizeof(*daemon));
	if (daemon == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	signal(SIGPIPE, SIG_IGN);
	int status = open_parts(daemon, settings, cluster, error);
	if (status == 0)
		status = run_threads(daemon, error);
	close_parts(daemon);
	free(daemon);
	return status;
}
