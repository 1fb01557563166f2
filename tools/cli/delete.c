// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/command.h"
#include "cli/commands.h"
#include "common/base/log.h"

static const struct option_row rows[] = {
	INVOCATION_ROWS,
	{"region", 0, OPTION_FLAG, offsetof(struct invocation, whole_region),
	 .help = "with --cluster: delete in every cluster of the region"},
};

static int delete_key(struct invocation *invocation, struct error *error) {
	const char *key = invocation->operands[0];
	const struct memlane_request *request =
		MEMLANE_REQUEST(.verb = MEMLANE_DELETE, .key = key,
				.options = invocation->whole_region ? MEMLANE_WHOLE_REGION : 0);
	const struct memlane_result *result;
	int status = invocation->cluster.path != NULL
			     ? cluster_session_call(&invocation->session, request, &result, error)
			     : remote_delete(&invocation->remote, key, error);
	if (status != 0)
		return MIN(status, 0);
	log_info("'%s' is not in the cache", key);
	return EXIT_ABSENT;
}

int delete_main(int argc, char **argv) {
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
