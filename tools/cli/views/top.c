// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane top`. It takes a sample of each server at each interval, and prints the view of what has
// happened since the last, as JSON or as text, or shows it on the terminal.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/views/survey.h"
#include "cli/views/top_screen.h"
#include "cli/views/top_text.h"
#include "cli/views/top_view.h"

#include <poll.h>
#include <stdlib.h>

struct top_settings {
	struct survey_settings survey;
	double interval_s;
	uint64_t top;
	bool once;
	bool json;
};

static const struct option_row option_rows[] = {
	SURVEY_OPTION_ROWS(offsetof(struct top_settings, survey)),
	{"interval", 'i', OPTION_REAL, offsetof(struct top_settings, interval_s), "SECONDS", "1", 0,
	 3600, "the time that each view covers, 0.1 at least"},
	{"top", 'n', OPTION_NUMBER, offsetof(struct top_settings, top), "COUNT", "10", 1, 100,
	 "the most rows in a table of keys, prefixes or clients"},
	{"once", 0, OPTION_FLAG, offsetof(struct top_settings, once),
	 .help = "print one view and exit"},
	{"json", 0, OPTION_FLAG, offsetof(struct top_settings, json),
	 .help = "print each view as a line of JSON"},
};

struct top {
	struct top_settings settings;
	struct survey survey;
	json_t *samples; // the latest of each server that has one, by the server's name
	struct buffer text;
};

static int interval_ms(const struct top *top) {
	return (int)(MAX(top->settings.interval_s, 0.1) * 1000);
}

// Keeps a server's new sample, and returns the view since its last one. NULL if either is missing.
// A server that is only late keeps its sample, so that it has rates as soon as it answers.
static json_t *next_view(struct top *top, size_t index) {
	const struct survey_result *result = &top->survey.results[index];
	const char *name = top->survey.targets.names[index];
	const json_t *before = json_object_get(top->samples, name);
	json_t *view = before && result->answer ? view_of_samples(before, result->answer) : NULL;
	if (result->answer != NULL)
		json_object_set_nocheck(top->samples, name, result->answer);
	else if (result->status != -ETIMEDOUT)
		json_object_del(top->samples, name);
	return view;
}

static json_t *next_cluster_view(struct top *top) {
	json_t *entries = json_array();
	for (size_t i = 0; i < top->survey.targets.count; i++) {
		json_t *entry = survey_entry(&top->survey, i), *view = next_view(top, i);
		if (view == NULL && top->survey.results[i].status == 0)
			json_object_set_new(
				entry, "error",
				json_sprintf("%s has only just answered, and has no rates yet",
					     field_text(entry, "server")));
		json_object_update_missing(entry, view);
		json_decref(view);
		json_array_append_new(entries, entry);
	}
	return view_of_cluster(entries);
}

static int append_json(const char *bytes, size_t length, void *text) {
	buffer_append(text, (struct span){bytes, length});
	return 0;
}

// Takes the samples, and makes the text the view of what has happened since the last. It fails if
// the only server does not answer, and returns EXIT_FAILURE if a cluster's view lacks a server.
static int advance(struct top *top, struct error *error) {
	bool of_cluster = survey_is_of_cluster(&top->survey);
	survey_ask(&top->survey);
	json_t *view = of_cluster ? next_cluster_view(top) : next_view(top, 0);
	buffer_truncate(&top->text, 0);
	if (view == NULL) {
		*error = top->survey.results[0].error;
		return top->survey.results[0].status;
	}
	view_finish(view, top->settings.top);
	if (top->settings.json)
		json_dump_callback(view, append_json, &top->text, JSON_REAL_PRECISION(6));
	else if (of_cluster)
		cluster_view_describe(&top->text, top->settings.survey.targets.cluster.path, view);
	else
		view_describe(&top->text, top->survey.targets.names[0], view);
	int status = entries_exit_status(json_object_get(view, "servers"));
	json_decref(view);
	return status;
}

// Stops when the output cannot be written, which the caller then reports.
static int print_views(struct top *top, struct error *error) {
	bool once = top->settings.once;
	int status;
	do {
		poll(NULL, 0, interval_ms(top));
		if ((status = advance(top, error)) < 0)
			return status;
		printf("%.*s%s", SPAN_FORMAT(buffer_span(&top->text)),
		       top->settings.json || !once ? "\n" : "");
	} while (!once && fflush(stdout) == 0 && !ferror(stdout));
	return status;
}

// If the server goes away this keeps trying, so that a restart can be watched.
static int show_views(struct top *top, struct error *error) {
	struct top_screen screen;
	int status = top_screen_open(&screen, error);
	if (status < 0)
		return status;
	while (top_screen_show(&screen, buffer_span(&top->text), interval_ms(top))) {
		if (advance(top, error) >= 0)
			continue;
		buffer_append_escaped(&top->text, span_of(error->text));
		buffer_append(&top->text, SPAN("\nTrying again.\n"));
		screen.first_line = 0;
	}
	top_screen_close(&screen);
	return 0;
}

static int run(struct top *top, struct error *error) {
	const struct top_settings *settings = &top->settings;
	int status = survey_open(&top->survey, &settings->survey,
				 (struct question){.ask = sample_take}, error);
	if (status < 0 || (status = advance(top, error)) < 0)
		return status;
	buffer_truncate(&top->text, 0); // the first samples give no rates
	bool on_screen =
		!settings->once && !settings->json && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
	return on_screen ? show_views(top, error) : print_views(top, error);
}

int top_main(int argc, char **argv) {
	static const struct option_table table = {
		"memlane top", NULL,
		"Show the load of each queue and core, then drops, hits, why reads miss, pools,\n"
		"requests by prefix and by client, and hot keys. With --cluster, show each server\n"
		"and the sums. Of a router, show each server's health, its share of reads by UDP,\n"
		"loss and spool.",
		option_rows, ARRAY_LENGTH(option_rows)};
	struct top top = {.samples = json_object(), .text = buffer_growing(SIZE_MAX)};
	struct error error;
	options_set_defaults(&table, &top.settings);
	int status = options_parse(&table, &top.settings, argc, argv, &error);
	if (status >= 0)
		status = run(&top, &error);
	json_decref(top.samples);
	buffer_free(&top.text);
	return survey_close(&top.survey, command_exit_status(status, &error));
}
