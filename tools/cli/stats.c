// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/command.h"
#include "cli/commands.h"

#include <errno.h>
#include <stdio.h>

static const struct option_row rows[] = {REMOTE_SERVER_OPTION(struct invocation)};

static int confirm_reset(struct remote *remote, struct error *error) {
	struct span line;
	int status = remote_read_line(remote, &line, error);
	if (status < 0 || span_equal(line, SPAN("RESET")))
		return status;
	return remote_refuse_line(remote, line, error);
}

static int print_stats(struct invocation *invocation, struct error *error) {
	buffer_append(&invocation->request, SPAN("stats"));
	if (invocation->operand_count > 0)
		buffer_append_format(&invocation->request, " %s", invocation->operands[0]);
	buffer_append(&invocation->request, SPAN("\r\n"));
	int status = remote_flush(&invocation->remote, &invocation->request, error);
	if (status < 0)
		return status;
	if (invocation->operand_count > 0 && strcmp(invocation->operands[0], "reset") == 0)
		return confirm_reset(&invocation->remote, error);
	struct span name, value;
	while ((status = remote_read_stat(&invocation->remote, &name, &value, error)) > 0) {
		output_bytes(name);
		putchar(' ');
		output_bytes(value);
		putchar('\n');
	}
	if (status != -EREMOTEIO || invocation->operand_count == 0)
		return status;
	struct error refusal = *error;
	return error_set(
		error, status,
		"%s; it shows no group '%s'. Try settings, items, slabs, or no group at all",
		refusal.text, invocation->operands[0]);
}

int stats_main(int argc, char **argv) {
	static const struct remote_command command = {
		.options =
			{"memlane stats", "[GROUP]",
			 "Print a line 'NAME VALUE' for each statistic, or for those of a group\n"
			 "such as settings, items or slabs.",
			 rows, ARRAY_LENGTH(rows)},
		.most_operands = 1,
		.most_keys = 1, // a group is one word, as a key is
		.run = print_stats,
	};
	return remote_command_main(&command, argc, argv);
}
