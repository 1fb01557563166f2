// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-sync reads a database's log and applies each change to the caches of one region.
//
//   source (mariadb/, kafka.c) -> core/rule.c -> delivery/queues.c -> delivery/sender.c -> caches
//
// This file runs its four threads: one follows the log, one scans tables, one saves the position,
// and the main thread talks to the caches. delivery/queues.h describes the lock that they share.

#include "common/base/assertions.h"
#include "common/net/metrics_endpoint.h"
#include "sync/delivery/checkpoint.h"
#include "sync/delivery/monitor.h"
#include "sync/delivery/sender.h"
#include "sync/delivery/source.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <systemd/sd-daemon.h>

#define EXIT_CHANGES_LOST 3
#define TICK_MS 50
#define SAVE_INTERVAL_MS 200
#define RECONNECT_MS 500
#define SCAN_POLL_MS 100
#define SCAN_RETRY_MS 2000

struct daemon {
	struct queues queues;
	struct checkpoint checkpoint;
	const struct source_driver *driver;
	struct source source;
	struct position drain_target; // the end of the log when the daemon started

	// Only the main thread uses these.
	struct memlane_client *client;
	struct senders senders;
	struct monitor *monitor;
	struct metrics_endpoint metrics;
	struct event_base *base;
	struct event *events[4];
};

// Returns 0 after a shutdown request, or after a gap in the log that the caller may read on from.
static int follow_once(struct daemon *daemon, struct error *error) {
	struct source *source = &daemon->source;
	struct queues *queues = &daemon->queues;
	log_info("following the log from '%s'",
		 position_format(&source->position, queues->settings->source).text);
	queues->counters.source_up = 1;
	int status = daemon->driver->follow(source, error);
	queues->counters.source_up = 0;
	if (status != -ESTALE)
		return status;
	// Connecting again brings `fallback` up to date.
	struct error cause = *error;
	daemon->driver->disconnect(source);
	status = daemon->driver->connect(source, error);
	if (status < 0)
		return status;
	*error = cause;
	return queues_lose_log(queues, &source->position, &source->fallback, error);
}

static void *run_source_thread(void *context) {
	struct daemon *daemon = context;
	struct shutdown *stop = &daemon->queues.shutdown;
	struct log_limit warnings = {0};
	struct error error;
	int status = 0;
	while (!stop->requested && (status == 0 || status == -EAGAIN)) {
		if (status == 0) {
			status = follow_once(daemon, &error);
			continue;
		}
		if (log_limit_allows(&warnings))
			log_warning("%s; trying again", error.text);
		daemon->driver->disconnect(&daemon->source);
		if (sleep_unless_shutdown(stop, RECONNECT_MS))
			status = daemon->driver->connect(&daemon->source, &error);
	}
	shutdown_request(stop, status == -ECANCELED || status == -EAGAIN ? 0 : status, &error);
	return NULL;
}

// It stays due while it runs.
static bool scan_is_due(const struct daemon *daemon, size_t rule_index) {
	ASSERT(queues_are_locked());
	const struct rule *rule = daemon->queues.settings->rules[rule_index];
	const struct scan_record *last = &daemon->checkpoint.scans[rule_index];
	return rule->bootstrap &&
	       (last->started_s == 0 || last->epoch != daemon->queues.scan_epoch ||
		(rule->bootstrap_period_s != 0 &&
		 clock_wall_ms() / 1000 - last->started_s >= rule->bootstrap_period_s));
}

static void scan_if_due(struct daemon *daemon, size_t rule_index) {
	struct queues *queues = &daemon->queues;
	const struct rule *rule = queues->settings->rules[rule_index];
	queues_lock(queues);
	bool is_due = scan_is_due(daemon, rule_index) && queues->found_position;
	struct scan_record record = {clock_wall_ms() / 1000, queues->scan_epoch};
	queues_unlock(queues);
	if (!is_due)
		return;
	struct error error;
	int status = daemon->driver->scan(queues, rule, &error);
	if (status == 0) {
		queues_lock(queues);
		daemon->checkpoint.scans[rule_index] = record;
		queues_unlock(queues);
		queues->counters.bootstrap_scans_total++;
		queues->counters.bootstrap_percent = 100;
	} else if (status != -ECANCELED) {
		log_warning("%s: the scan failed and will start again: %s", rule->name, error.text);
		sleep_unless_shutdown(&queues->shutdown, SCAN_RETRY_MS);
	}
}

static void *run_scan_thread(void *context) {
	struct daemon *daemon = context;
	while (sleep_unless_shutdown(&daemon->queues.shutdown, SCAN_POLL_MS))
		for (size_t i = 0; i < daemon->queues.settings->rule_count; i++)
			scan_if_due(daemon, i);
	return NULL;
}

static bool is_drained(struct daemon *daemon) {
	struct queues *queues = &daemon->queues;
	queues_lock(queues);
	// A position from before the log was reset can cover the target too. So wait until the
	// source has found the position in the log, or has reported the loss.
	bool drained =
		position_covers(&queues->saved, &daemon->drain_target) && queues->found_position;
	for (size_t i = 0; i < queues->settings->rule_count; i++)
		drained &= !scan_is_due(daemon, i);
	for (size_t i = 0; i < queues->count; i++)
		drained &= !queues->each[i].owes_flush;
	queues_unlock(queues);
	return drained;
}

// Saving has a thread of its own, so that a slow disk delays no delivery.
static void *run_checkpoint_thread(void *context) {
	struct daemon *daemon = context;
	struct error error;
	while (sleep_unless_shutdown(&daemon->queues.shutdown, SAVE_INTERVAL_MS)) {
		int status = checkpoint_save(&daemon->checkpoint, &error);
		if (status < 0 || (daemon->queues.settings->drain && is_drained(daemon)))
			shutdown_request(&daemon->queues.shutdown, status, &error);
	}
	return NULL;
}

static void run_main_thread(struct daemon *daemon) {
	while (!daemon->queues.shutdown.requested) {
		int due_ms = memlane_client_timeout_ms(daemon->client);
		long wait_ms = due_ms < 0 ? TICK_MS : MIN(due_ms, TICK_MS);
		event_add(daemon->events[0], &(struct timeval){.tv_usec = wait_ms * 1000});
		event_base_loop(daemon->base, EVLOOP_ONCE);
		memlane_client_process(daemon->client, 0);
		senders_run(&daemon->senders);
		monitor_run(daemon->monitor);
	}
	// Without the lock, a thread that has just checked for a shutdown could miss this and
	// then wait for ever.
	queues_lock(&daemon->queues);
	pthread_cond_broadcast(&daemon->queues.changed);
	queues_unlock(&daemon->queues);
}

static int run_threads(struct daemon *daemon, struct error *error) {
	void *(*const jobs[])(void *) = {run_source_thread, run_checkpoint_thread, run_scan_thread};
	struct shutdown *stop = &daemon->queues.shutdown;
	pthread_t threads[ARRAY_LENGTH(jobs)];
	size_t count = 0;
	while (count < ARRAY_LENGTH(jobs) &&
	       pthread_create(&threads[count], NULL, jobs[count], daemon) == 0)
		count++;
	if (count < ARRAY_LENGTH(jobs))
		shutdown_request(stop, error_set(error, -EIO, "cannot start a thread"), error);
	sd_notify(false, "READY=1");
	run_main_thread(daemon);
	sd_notify(false, "STOPPING=1");
	while (count > 0)
		pthread_join(threads[--count], NULL);
	shutdown_request(stop, checkpoint_save(&daemon->checkpoint, error), error);
	*error = stop->error;
	return stop->status;
}

// An event only ends the loop's wait. run_main_thread() does the work.
static void on_event(evutil_socket_t descriptor, short what, void *context) {
	struct queues *queues = context;
	if (what & EV_SIGNAL)
		shutdown_request(&queues->shutdown, 0, NULL);
	else if (descriptor == queues->wake_descriptor)
		eventfd_read(descriptor, &(eventfd_t){0});
}

static int open_event_loop(struct daemon *daemon, struct error *error) {
	const int watched[ARRAY_LENGTH(daemon->events)][2] = {
		{memlane_client_descriptor(daemon->client), EV_READ},
		{daemon->queues.wake_descriptor, EV_READ},
		{SIGTERM, EV_SIGNAL},
		{SIGINT, EV_SIGNAL},
	};
	daemon->base = event_base_new();
	for (size_t i = 0; i < ARRAY_LENGTH(watched); i++) {
		short what = (short)(watched[i][1] | EV_PERSIST);
		if (daemon->base != NULL)
			daemon->events[i] = event_new(daemon->base, watched[i][0], what, on_event,
						      &daemon->queues);
		if (daemon->events[i] == NULL || event_add(daemon->events[i], NULL) < 0)
			return error_set(error, -ENOMEM, "cannot set up the event loop");
	}
	const char *address = daemon->queues.settings->metrics_address;
	if (address == NULL)
		return 0;
	daemon->metrics.print_metrics = monitor_print_metrics;
	daemon->metrics.context = daemon->monitor;
	return metrics_endpoint_open(&daemon->metrics, daemon->base, address, "metrics", error);
}

static int open_source(struct daemon *daemon, struct error *error) {
	struct source *source = &daemon->source;
	int has_file = checkpoint_open(&daemon->checkpoint, &daemon->queues, error);
	if (has_file < 0)
		return has_file;
	position_copy(&source->position, &daemon->queues.read);
	int status = daemon->driver->connect(source, error);
	if (status < 0)
		return status;
	if (!has_file) {
		position_copy(&source->position, &source->fallback);
		queues_advance(&daemon->queues, &source->position);
	}
	position_copy(&daemon->drain_target, &source->end);
	// The queues are empty, so this save puts every server at the starting position.
	return checkpoint_save(&daemon->checkpoint, error);
}

static int open_daemon(struct daemon *daemon, struct error *error) {
	struct queues *queues = &daemon->queues;
	daemon->driver = queues->settings->source == SOURCE_KAFKA ? &kafka_driver : &mariadb_driver;
	daemon->source.queues = queues;
	queues->counters.bootstrap_percent = 100;
	// A server starts empty after a crash, unless its clients have promised to send it the
	// deletes that it missed. Our queues and the position file keep that promise.
	static const char *const client_settings[] = {"replays-deletes=yes", NULL};
	struct memlane_error cause;
	daemon->client = memlane_client_open(
		queues->cluster, MEMLANE_CLIENT_OPTIONS(.settings = client_settings), &cause);
	if (daemon->client == NULL)
		return error_set(error, -EINVAL, "%s", cause.text);
	if (queues_open(queues, error) < 0)
		return -ENOMEM;
	daemon->monitor = monitor_open(queues, daemon->client);
	if (daemon->monitor == NULL || senders_open(&daemon->senders, queues, daemon->client) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	int status = open_event_loop(daemon, error);
	return status < 0 ? status : open_source(daemon, error);
}

static void close_daemon(struct daemon *daemon) {
	daemon->driver->disconnect(&daemon->source);
	checkpoint_close(&daemon->checkpoint);
	metrics_endpoint_close(&daemon->metrics);
	for (size_t i = 0; i < ARRAY_LENGTH(daemon->events) && daemon->events[i] != NULL; i++)
		event_free(daemon->events[i]);
	if (daemon->base != NULL)
		event_base_free(daemon->base);
	monitor_close(daemon->monitor);
	senders_close(&daemon->senders);
	if (daemon->client != NULL)
		memlane_client_close(daemon->client);
	queues_close(&daemon->queues);
}

// Runs until a signal, the end of --drain, or a failure.
static int run_daemon(const struct sync_settings *settings, const struct memlane_config *cluster,
		      struct error *error) {
	log_add_times();
	struct daemon *daemon = calloc(1, sizeof(*daemon));
	if (daemon == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	daemon->queues.settings = settings;
	daemon->queues.cluster = cluster;
	signal(SIGPIPE, SIG_IGN);
	int status = open_daemon(daemon, error);
	if (status == 0)
		status = run_threads(daemon, error);
	close_daemon(daemon);
	free(daemon);
	return status;
}

static int run(const struct sync_settings *settings, struct error *error) {
	if (settings->print_version) {
		puts("memlane-sync " MEMLANE_VERSION);
		return 0;
	}
	struct memlane_error cause;
	struct memlane_config *cluster = memlane_config_load(settings->cluster_path, &cause);
	if (cluster == NULL)
		return error_set(error, -EINVAL, "%s", cause.text);
	int status = 0;
	if (settings->check_config)
		sync_settings_print(settings);
	else
		status = run_daemon(settings, cluster, error);
	memlane_config_free(cluster);
	return status;
}

int main(int argc, char **argv) {
	struct sync_settings settings;
	struct error error;
	int status = sync_settings_load(&settings, argc, argv, &error);
	if (status == 0)
		status = run(&settings, &error);
	if (status < 0)
		log_error("%s", error.text);
	sync_settings_free(&settings);
	if (status == -EINVAL || status == -ENODATA)
		return status == -EINVAL ? EXIT_USAGE : EXIT_CHANGES_LOST;
	return status < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
