// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/commands.h"
#include "cli/insight.h"

#include <stdio.h>

static void print_hot_keys(const json_t *report) {
	const json_t *keys = json_object_get(report, "keys");
	if (json_array_size(keys) == 0) {
		puts("No gets have been sampled lately.");
		return;
	}
	printf("%6s %10s  %s\n", "SHARE", "GETS/S", "KEY");
	for (size_t i = 0; i < json_array_size(keys); i++) {
		const json_t *key = json_array_get(keys, i);
		printf("%5.1f%% %10.0f  %s\n", 100 * field_number(key, "share"),
		       field_number(key, "gets_per_second"), field_text(key, "key"));
	}
	printf("\n%.0f gets a second in all. Figures are estimated from samples.\n",
	       field_number(report, "gets_per_second"));
}

int hot_main(int argc, char **argv) {
	static const struct insight_command command = {
		.name = "memlane hot",
		.summary =
			"Show the keys that were read most in the last few seconds, hit or miss.",
		.group = {"hot", .rows_name = "keys", .text_field = "key"},
		.print = print_hot_keys,
	};
	return insight_command_main(&command, argc, argv);
}
