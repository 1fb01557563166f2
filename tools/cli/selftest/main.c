// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane selftest`: checks a server's UDP path from another host. docs/selftest.md describes it.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/selftest/checks.h"
#include "cli/selftest/probes.h"
#include "cli/selftest/report.h"
#include "cli/selftest/server.h"

#include <stdlib.h>

// What may follow the time limit: the last waits, reading the counters and deleting the items.
#define WIND_UP_S (4 * REMOTE_TIMEOUT_S)

#define FIELD(name) offsetof(struct selftest_settings, name)

static const struct option_row rows[] = {
	REMOTE_SERVER_OPTION(struct selftest_settings),
	{"target", 0, OPTION_LIST, FIELD(targets), "HOST:PORT",
	 .help = "send UDP here, in place of --server; repeat it for each address"},
	{"port", 0, OPTION_LIST, FIELD(ports), "NAME",
	 .help = "require only the queues of this port; may be repeated"},
	{"prefix", 0, OPTION_TEXT, FIELD(prefix), "TEXT",
	 "mlselftest:", .help = "start every key with this and a random word"},
	{"timeout", 0, OPTION_NUMBER, FIELD(timeout_ms), "MS", "500", 10, REMOTE_TIMEOUT_S * 1000,
	 "how long a reply may take"},
	{"time-limit", 0, OPTION_SECONDS, FIELD(limit_s), "SECONDS", "120", 1, 3600,
	 "stop, and fail, after this long"},
	CREDENTIAL_OPTION_ROWS("", FIELD(credentials)),
};
static const struct option_table table = {
	"memlane selftest", NULL,
	"Send checked gets over UDP to every queue of a server, at every length of packet, and\n"
	"print a report. Run it on another host than the server. It reads and writes only keys of\n"
	"its own. The exit status is 0 if everything passed, and 1 if not.",
	rows, ARRAY_LENGTH(rows)};

static volatile sig_atomic_t interrupted;

static void note_interrupt(int number UNUSED) {
	interrupted = 1;
}

// Each read over TCP has a timeout, but a server could keep a reply going for ever.
static void give_up(int number UNUSED) {
	static const char message[] =
		"error: the server's replies over TCP outlasted --time-limit\n";
	UNUSED ssize_t written = write(STDERR_FILENO, message, sizeof(message) - 1);
	_exit(EXIT_USAGE);
}

// The first signal lets the test delete its items and report. A second one ends it.
static void catch_interrupts(void) {
	struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND};
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

// From here on a failure goes into the report, since what was found until then is worth having.
// If it was TCP that failed, the items are left to expire.
static void run_checks(struct selftest *test) {
	struct error later;
	struct error *error = checks_run(test, &test->failure) == 0 ? &test->failure : &later;
	if (items_delete_all(&test->items, error) == 0 &&
	    server_stats_read(test, &test->after, error) == 0)
		return;
	server_stats_free(&test->after);
	test->after = (struct server_stats){json_incref(test->before.general),
					    json_incref(test->before.queues),
					    json_incref(test->before.ports)};
}

static int run(struct selftest *test, struct error *error) {
	int status = server_survey(test, error);
	if (status == 0)
		status = prober_open(test, error);
	if (status < 0)
		return status;
	catch_interrupts();
	status = items_store(&test->items, error);
	if (status == -ENOSPC)
		items_delete_all(&test->items, &test->failure);
	if (status < 0)
		return status;
	run_checks(test);
	alarm(0);
	return selftest_print_report(test) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void close_test(struct selftest *test) {
	for (size_t i = 0; i < test->flow_count; i++)
		close(test->flows[i].socket);
	prober_close(test);
	server_stats_free(&test->before);
	server_stats_free(&test->after);
	json_decref(test->server_settings);
	pipeline_close(&test->items.pipeline);
}

int selftest_main(int argc, char **argv) {
	static struct selftest test = {.interrupted = &interrupted};
	struct selftest_settings *settings = &test.settings;
	struct error error;
	options_set_defaults(&table, settings);
	int status = options_parse(&table, settings, argc, argv, &error);
	if (status < 0)
		return command_exit_status(status, &error);
	unsigned lifetime_s = (unsigned)settings->limit_s + WIND_UP_S;
	test.started_ms = clock_steady_ms();
	signal(SIGALRM, give_up);
	alarm(lifetime_s);
	status = items_open(&test.items, settings->server, &settings->credentials, settings->prefix,
			    lifetime_s, &error);
	if (status == 0) {
		status = run(&test, &error);
		close_test(&test);
	}
	return command_exit_status(status, &error);
}
