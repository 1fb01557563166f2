// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "base/log.h"
#include "memlane/commands.h"
#include "remote/command.h"

static const struct option_row rows[] = {REMOTE_SERVER_OPTION(struct invocation)};

static int delete_key(struct invocation *invocation, struct error *error) {
	int status = remote_delete(&invocation->remote, invocation->operands[0], error);
	if (status != 0)
		return MIN(status, 0);
	log_info("'%s' is not in the cache", invocation->operands[0]);
	return EXIT_ABSENT;
}

int command_delete(int argc, char **argv) {
	static const struct remote_command command = {
		.options =
			{"memlane delete", "KEY",
			 "Delete a key, over TCP. Exits with 1 if it is absent, and with 2 on an "
			 "error.",
			 rows, ARRAY_LENGTH(rows)},
		.fewest_operands = 1,
		.most_operands = 1,
		.most_keys = 1,
		.run = delete_key,
	};
	return remote_command_main(&command, argc, argv);
}
