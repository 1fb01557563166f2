// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/insight.h"

#include "cli/commands.h"
#include "common/base/log.h"

#include <errno.h>
#include <stdio.h>

struct insight_settings {
	const char *server;
	bool json;
	uint64_t top;
};

static const struct option_row option_rows[] = {
	REMOTE_SERVER_OPTION(struct insight_settings),
	{"top", 'n', OPTION_NUMBER, offsetof(struct insight_settings, top), "COUNT", "20", 1, 100,
	 "the most rows to show"},
	{"json", 0, OPTION_FLAG, offsetof(struct insight_settings, json), .help = "print JSON"},
};

static int fetch_report(const struct insight_command *command, const char *server, json_t *report,
			struct error *error) {
	struct remote remote;
	int status = remote_open(&remote, server, REMOTE_TCP, error);
	if (status < 0)
		return status;
	status = stats_group_read(&command->group, &remote, report, error);
	remote_close(&remote);
	if (status != -EREMOTEIO)
		return status;
	struct error refusal = *error;
	return error_set(error, status, "%s; `%s` needs a memlane server that allows dumps",
			 refusal.text, command->name);
}

// The rows that are cut still count, in "other", if the report has that.
static void keep_top_rows(json_t *rows, json_t *other, uint64_t top) {
	while (json_array_size(rows) > top) {
		const char *name;
		json_t *sum;
		json_object_foreach(other, name, sum) {
			json_t *part = json_object_get(json_array_get(rows, top), name);
			json_integer_set(sum, json_integer_value(sum) + json_integer_value(part));
		}
		json_array_remove(rows, top);
	}
}

static int print_report(const struct insight_command *command,
			const struct insight_settings *settings, json_t *report,
			struct error *error) {
	if (command->complete != NULL)
		command->complete(report);
	keep_top_rows(json_object_get(report, command->group.rows_name),
		      json_object_get(report, "other"), settings->top);
	if (settings->json) {
		json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
		putchar('\n');
	} else {
		command->print(report);
	}
	return output_finish(error);
}

int insight_command_main(const struct insight_command *command, int argc, char **argv) {
	struct option_table table = {command->name, NULL, command->summary, option_rows,
				     ARRAY_LENGTH(option_rows)};
	struct insight_settings settings = {0};
	struct error error;
	options_set_defaults(&table, &settings);
	json_t *report = json_object();
	int status = options_parse(&table, &settings, argc, argv, &error);
	if (status >= 0)
		status = fetch_report(command, settings.server, report, &error);
	if (status >= 0)
		status = print_report(command, &settings, report, &error);
	json_decref(report);
	if (status < 0)
		log_error("%s", error.text);
	return status < 0 ? EXIT_USAGE : EXIT_SUCCESS;
}
