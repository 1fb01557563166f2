// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

//   a source's driver -> core/rule.c -> delivery/dispatch.c -> delivery/sender.c -> caches
//
// There are five threads. One follows the log, one checks the source's settings, one scans tables,
// one saves the position, and the main thread talks to the caches. delivery/queues.h describes the
// lock that they share.
//
// A daemon that has stopped deletes nothing. So once it has a position, it outlasts whatever goes
// wrong with the source or its own disk: it says so, flushes what may be stale, and tries again.

#include "sync/daemon.h"

#include "common/base/assertions.h"
#include "common/net/metrics_endpoint.h"
#include "sync/delivery/checkpoint.h"
#include "sync/delivery/monitor.h"
#include "sync/delivery/sender.h"

#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>

#define TICK_MS 50
#define SAVE_INTERVAL_MS 200
#define RECONNECT_MS 500
#define SCAN_POLL_MS 100
#define SCAN_RETRY_MS 2000

struct daemon {
	struct daemon_process *process;
	struct setup *setup;
	struct queues queues;
	struct checkpoint checkpoint;
	struct source source;
	_Atomic bool has_checked; // the thread of the checks sets it

	// Only the source's thread uses these.
	uint64_t commits_at_loss; // at the last loss of the log; UINT64_MAX before the first
	struct log_limit announcements;

	// Only the checkpoint's thread uses these.
	struct position drain_target; // the end of the log when the daemon started
	uint64_t drain_step; // 0 until the first losses are known

	// Only the main thread uses these.
	struct senders senders;
	struct monitor *monitor;
	struct metrics_endpoint metrics;
	struct event_base *base;
	struct event *events[3];
};

// Returns 0 after a shutdown request, or after a loss that the caller may read on from.
static int follow_once(struct daemon *daemon, struct error *error) {
	const struct source_driver *driver = daemon->setup->driver;
	struct source *source = &daemon->source;
	struct queues *queues = &daemon->queues;
	if (log_limit_allows(&daemon->announcements))
		log_info("following the log from '%s'",
			 position_format(log_place_resume(&source->place), queues->settings->source)
				 .text);
	queues->counters->source_up = 1;
	int outcome = driver->follow(source, error);
	queues->counters->source_up = 0;
	if (outcome != SOURCE_GAP && outcome != SOURCE_OTHER_LOG)
		return outcome;
	// Connecting again brings `fallback` up to date.
	struct error cause = *error;
	driver->disconnect(source);
	int status = driver->connect(source, error);
	if (status < 0)
		return status;
	*error = cause;
	source->queued_before.count = 0;
	status = losses_skip_log(queues, &source->place, &source->fallback,
				 outcome == SOURCE_OTHER_LOG, error);
	// Without a pause, a log that fails at every place would have the servers flushed without
	// end.
	if (daemon->commits_at_loss == queues->counters->commits_total)
		sleep_unless_shutdown(&queues->shutdown, RECONNECT_MS);
	daemon->commits_at_loss = queues->counters->commits_total;
	return status;
}

static bool may_try_again(const struct daemon *daemon, int status) {
	return status == -EAGAIN || (status == -EINVAL && !daemon->setup->settings.drain);
}

static void *run_source_thread(void *context) {
	struct daemon *daemon = context;
	struct shutdown *stop = &daemon->queues.shutdown;
	struct log_limit warnings = {0};
	struct error error;
	bool is_connected = daemon->source.state != NULL;
	int status = is_connected ? 0 : daemon->setup->driver->connect(&daemon->source, &error);
	while (!stop->requested && (status == 0 || may_try_again(daemon, status))) {
		if (status == 0) {
			status = follow_once(daemon, &error);
			continue;
		}
		if (log_limit_allows(&warnings))
			log_warning("%s; trying again", error.text);
		daemon->setup->driver->disconnect(&daemon->source);
		if (sleep_unless_shutdown(stop, RECONNECT_MS))
			status = daemon->setup->driver->connect(&daemon->source, &error);
	}
	shutdown_request(stop, status == -ECANCELED || may_try_again(daemon, status) ? 0 : status,
			 &error);
	return NULL;
}

// `last` has the findings of the check before, so that only a change is logged.
static int check_once(struct daemon *daemon, struct findings *last, struct error *error) {
	struct sync_counters *counters = daemon->queues.counters;
	struct findings findings = findings_make();
	int status = daemon->setup->driver->check(&daemon->setup->settings, &findings, error);
	if (status < 0)
		findings_add(&findings, FINDING_FAULT, ALL_KEYS, "cannot check the source: %s",
			     error->text);
	if (!span_equal(buffer_span(&findings.lines), buffer_span(&last->lines)))
		findings_log(&findings);
	findings_free(last);
	*last = findings;
	counters->source_problems = findings.fault_count;
	if (status < 0)
		return status;
	counters->stuck_partitions = findings.stuck_partitions;
	counters->retained_wal_bytes = findings.retained_wal_bytes;
	return losses_take_findings(&daemon->queues, &findings, error);
}

static void *run_check_thread(void *context) {
	struct daemon *daemon = context;
	const struct sync_settings *settings = &daemon->setup->settings;
	struct shutdown *stop = &daemon->queues.shutdown;
	struct findings last = findings_make();
	do {
		struct error error;
		int status = check_once(daemon, &last, &error);
		if (status == 0)
			daemon->has_checked = true;
		else if (status < 0 && status != -ECANCELED && !may_try_again(daemon, status))
			shutdown_request(stop, status, &error);
	} while (!(settings->drain && daemon->has_checked) &&
		 sleep_unless_shutdown(stop, settings->check_period_s * 1000));
	findings_free(&last);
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
	int status = daemon->setup->driver->scan(queues, rule, &error);
	if (status == 0) {
		queues_lock(queues);
		daemon->checkpoint.scans[rule_index] = record;
		queues_unlock(queues);
		queues->counters->bootstrap_scans_total++;
		queues->counters->bootstrap_percent = 100;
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

// A position from before the log was reset can cover the target too. So this also waits until the
// source has found the position in the log, and the flushes for any loss until then are delivered.
static bool is_drained(struct daemon *daemon) {
	struct queues *queues = &daemon->queues;
	queues_lock(queues);
	if (daemon->drain_step == 0 && queues->found_position && daemon->has_checked)
		daemon->drain_step = queues->queued.step;
	bool drained = daemon->drain_step != 0 &&
		       daemon->checkpoint.saved_step >= daemon->drain_step &&
		       position_covers(&queues->saved, &daemon->drain_target);
	for (size_t i = 0; i < queues->settings->rule_count; i++)
		drained &= !scan_is_due(daemon, i);
	for (size_t i = 0; i < queues->count; i++)
		drained &= !queue_owes_any_flush(&queues->each[i]) &&
			   queue_delivered(&queues->each[i]) == queues->each[i].completed;
	queues_unlock(queues);
	return drained;
}

// Saving has a thread of its own, so that a slow disk delays no delivery. An old position only
// makes a restart read more of the log, so a failure to save stops nothing but --drain.
static void *run_checkpoint_thread(void *context) {
	struct daemon *daemon = context;
	struct log_limit warnings = {0};
	struct error error;
	while (sleep_unless_shutdown(&daemon->queues.shutdown, SAVE_INTERVAL_MS)) {
		int status = checkpoint_save(&daemon->checkpoint, &error);
		daemon->queues.counters->save_failed = status < 0;
		if (daemon->setup->settings.drain && (status < 0 || is_drained(daemon)))
			shutdown_request(&daemon->queues.shutdown, status, &error);
		else if (status < 0 && log_limit_allows(&warnings))
			log_warning("%s", error.text);
	}
	return NULL;
}

static void run_main_thread(struct daemon *daemon) {
	while (!daemon->queues.shutdown.requested) {
		int due_ms = memlane_client_timeout_ms(daemon->setup->client);
		long wait_ms = due_ms < 0 ? TICK_MS : MIN(due_ms, TICK_MS);
		event_add(daemon->events[0], &(struct timeval){.tv_usec = wait_ms * 1000});
		event_base_loop(daemon->base, EVLOOP_ONCE);
		memlane_client_process(daemon->setup->client, 0);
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
	void *(*const jobs[])(void *) = {run_source_thread, run_check_thread, run_checkpoint_thread,
					 run_scan_thread};
	struct shutdown *stop = &daemon->queues.shutdown;
	pthread_t threads[ARRAY_LENGTH(jobs)];
	size_t count = 0;
	while (count < ARRAY_LENGTH(jobs) &&
	       pthread_create(&threads[count], NULL, jobs[count], daemon) == 0)
		count++;
	if (count < ARRAY_LENGTH(jobs))
		shutdown_request(stop, error_set(error, -EIO, "cannot start a thread"), error);
	if (daemon->process->has_run)
		log_info("reloaded %s", daemon->setup->settings.config_path);
	sd_notify(false, "READY=1");
	run_main_thread(daemon);
	sd_notify(false, daemon->process->next != NULL ? "RELOADING=1" : "STOPPING=1");
	while (count > 0)
		pthread_join(threads[--count], NULL);
	int status = checkpoint_save(&daemon->checkpoint, error);
	shutdown_request(stop, daemon->process->next != NULL ? 0 : status, error);
	*error = stop->error;
	return stop->status;
}

static void reload(struct daemon *daemon) {
	struct daemon_process *process = daemon->process;
	struct error error;
	struct setup *next = setup_load(process->argc, process->argv, &error);
	bool is_refused = next == NULL || setup_may_follow(daemon->setup, next, &error) < 0;
	process->counters.reload_failed = is_refused;
	if (is_refused) {
		log_error("%s; the old settings stay in force", error.text);
		setup_free(next);
		return;
	}
	next->settings.force_bootstrap = false;
	process->next = next;
	shutdown_request(&daemon->queues.shutdown, 0, NULL);
}

// But for a signal, an event only ends the loop's wait. run_main_thread() does the work.
static void on_event(evutil_socket_t descriptor, UNUSED short what, void *context) {
	struct daemon *daemon = context;
	struct signalfd_siginfo signal;
	if (descriptor == daemon->queues.wake_descriptor)
		eventfd_read(descriptor, &(eventfd_t){0});
	if (descriptor != daemon->process->signal_descriptor || daemon->queues.shutdown.requested ||
	    read(descriptor, &signal, sizeof(signal)) < 0)
		return;
	if (signal.ssi_signo != SIGHUP)
		shutdown_request(&daemon->queues.shutdown, 0, NULL);
	else if (!daemon->setup->settings.drain)
		reload(daemon);
}

static int open_event_loop(struct daemon *daemon, struct error *error) {
	const int watched[ARRAY_LENGTH(daemon->events)] = {
		memlane_client_descriptor(daemon->setup->client),
		daemon->queues.wake_descriptor,
		daemon->process->signal_descriptor,
	};
	daemon->base = event_base_new();
	for (size_t i = 0; i < ARRAY_LENGTH(watched); i++) {
		if (daemon->base != NULL)
			daemon->events[i] = event_new(daemon->base, watched[i],
						      EV_READ | EV_PERSIST, on_event, daemon);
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

// Only a first run refuses a source that is not in order, since somebody is there to mend it.
static int start_first_run(struct daemon *daemon, struct error *error) {
	struct source *source = &daemon->source;
	struct findings findings = findings_make();
	int status = setup_check_source(daemon->setup, &findings, error);
	if (status == 0)
		status = losses_take_findings(&daemon->queues, &findings, error);
	findings_free(&findings);
	source->is_first_run = true;
	if (status == 0)
		status = daemon->setup->driver->connect(source, error);
	source->is_first_run = false;
	if (status < 0)
		return status;
	position_copy(&source->place.position, &source->fallback);
	queues_advance(&daemon->queues, &source->place);
	return 0;
}

// Only --drain gives up on a source that is away, or that refuses us.
static int start_later_run(struct daemon *daemon, struct error *error) {
	log_place_copy(&daemon->source.place, &daemon->queues.queued.place);
	return daemon->setup->settings.drain
		       ? daemon->setup->driver->connect(&daemon->source, error)
		       : 0;
}

static int open_source(struct daemon *daemon, struct error *error) {
	int has_file = checkpoint_open(&daemon->checkpoint, &daemon->queues, error);
	int status = has_file < 0 ? has_file : setup_remember_placement(daemon->setup, error);
	if (status == 0)
		status = has_file ? start_later_run(daemon, error) : start_first_run(daemon, error);
	if (status < 0)
		return status;
	position_copy(&daemon->drain_target, &daemon->source.end);
	// The queues are empty, so this save puts every server at the starting position.
	status = checkpoint_save(&daemon->checkpoint, error);
	return has_file ? 0 : status;
}

static int open_daemon(struct daemon *daemon, struct error *error) {
	struct queues *queues = &daemon->queues;
	struct memlane_client *client = daemon->setup->client;
	queues->settings = &daemon->setup->settings;
	queues->cluster = daemon->setup->cluster;
	queues->counters = &daemon->process->counters;
	queues->counters->bootstrap_percent = 100;
	daemon->source.queues = queues;
	if (queues_open(queues, error) < 0)
		return -ENOMEM;
	daemon->monitor = monitor_open(queues, client);
	if (daemon->monitor == NULL || senders_open(&daemon->senders, queues, client) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	int status = open_event_loop(daemon, error);
	return status < 0 ? status : open_source(daemon, error);
}

static void close_daemon(struct daemon *daemon) {
	daemon->setup->driver->disconnect(&daemon->source);
	checkpoint_close(&daemon->checkpoint);
	metrics_endpoint_close(&daemon->metrics);
	for (size_t i = 0; i < ARRAY_LENGTH(daemon->events) && daemon->events[i] != NULL; i++)
		event_free(daemon->events[i]);
	if (daemon->base != NULL)
		event_base_free(daemon->base);
	monitor_close(daemon->monitor);
	senders_close(&daemon->senders);
	queues_close(&daemon->queues);
}

int daemon_run(struct daemon_process *process, struct setup *setup, struct error *error) {
	struct daemon *daemon = calloc(1, sizeof(*daemon));
	if (daemon == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	daemon->process = process;
	daemon->setup = setup;
	daemon->commits_at_loss = UINT64_MAX;
	int status = open_daemon(daemon, error);
	if (status == 0)
		status = run_threads(daemon, error);
	close_daemon(daemon);
	free(daemon);
	process->has_run = true;
	return status;
}
