// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/command.h"
#include "cli/commands.h"
#include "common/base/log.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const struct option_row rows[] = {
	INVOCATION_ROWS,
	{"udp", 'u', OPTION_FLAG, offsetof(struct invocation, udp),
	 .help = "ask over UDP, as --cluster does anyway"},
};

// One value in a pipe is its bytes and nothing else, so that it can be a file.
static void print_value(const char *key, struct span value, bool one_of_many) {
	if (one_of_many) {
		output_bytes(span_of(key));
		putchar(' ');
	}
	output_bytes(value);
	if (one_of_many || isatty(STDOUT_FILENO))
		putchar('\n');
}

static int ask_server(struct invocation *invocation, const char *key, struct span *value,
		      struct error *error) {
	buffer_append_format(&invocation->request, "get %s\r\n", key);
	int status = remote_flush(&invocation->remote, &invocation->request, error);
	return status < 0 ? status
			  : remote_read_value(&invocation->remote, span_of(key), value, error);
}

static int ask_cluster(struct invocation *invocation, const char *key, struct span *value,
		       struct error *error) {
	const struct memlane_result *result;
	int status = cluster_session_call(&invocation->session,
					  MEMLANE_REQUEST(.verb = MEMLANE_GET, .key = key), &result,
					  error);
	*value = (struct span){result->value, result->value_length};
	return status;
}

static int get_key(struct invocation *invocation, const char *key, struct error *error) {
	struct span value = {0};
	int status = (invocation->cluster.path ? ask_cluster : ask_server)(invocation, key, &value,
									   error);
	if (status > 0)
		print_value(key, value, invocation->operand_count > 1);
	if (status == 0)
		log_info("'%s' is not in the cache", key);
	return status;
}

static int get_keys(struct invocation *invocation, struct error *error) {
	int hits = 0;
	for (int i = 0; i < invocation->operand_count; i++) {
		int status = get_key(invocation, invocation->operands[i], error);
		if (status < 0)
			return status;
		hits += status;
	}
	return hits == invocation->operand_count ? EXIT_SUCCESS : EXIT_ABSENT;
}

int get_main(int argc, char **argv) {
	static const struct remote_command command = {
		.options = {"memlane get", "KEY...",
			    "Print a key's value, or a line 'KEY VALUE' for each of several keys.\n"
			    "Exits with 1 if a key is absent, and with 2 on an error.",
			    rows, ARRAY_LENGTH(rows)},
		.fewest_operands = 1,
		.most_operands = INT_MAX,
		.most_keys = INT_MAX,
		.run = get_keys,
	};
	return remote_command_main(&command, argc, argv);
}
