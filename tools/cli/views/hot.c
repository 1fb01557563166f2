// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane hot`: the keys that are read, set and deleted most.

#include "cli/commands.h"
#include "cli/views/hot_keys.h"
#include "cli/views/report.h"
#include "cli/views/table.h"

static const struct column server_columns[] = {
	{"SERVER", "server", STYLE_TEXT, -15},
	{"STATE", "state", STYLE_TEXT, -5},
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, 7},
	{"SETS/S", "sets_per_second", STYLE_AMOUNT, 7},
	{"DELETES/S", "deletes_per_second", STYLE_AMOUNT, 10},
	{0},
};

static void describe_hot(struct buffer *text, const json_t *report) {
	const json_t *servers = json_object_get(report, "servers");
	const json_t *reads = json_object_get(report, "keys");
	if (servers != NULL)
		describe_servers(text, server_columns, servers, NULL, report);
	hot_keys_describe(text, reads, json_object_get(report, "sets"),
			  json_object_get(report, "deletes"));
	if (text->length > 0)
		buffer_append(text, SPAN("\n"));
	if (json_array_size(reads) == 0)
		buffer_append(text, SPAN("No gets have been sampled lately.\n"));
	else
		buffer_append_format(
			text, "%.0f gets a second in all. Figures are estimated from samples.\n",
			field_number(report, "gets_per_second"));
}

int hot_main(int argc, char **argv) {
	static const struct report_command command = {
		.name = "memlane hot",
		.summary = "Show the keys that were read, set and deleted most in the last few "
			   "seconds.",
		.read = hot_keys_read,
		.sum = hot_keys_sum,
		.finish = hot_keys_keep,
		.describe = describe_hot,
	};
	return report_main(&command, argc, argv);
}
