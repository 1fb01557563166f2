// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What get, set, delete and stats have in common.

#pragma once

#include "bench/cluster_options.h"
#include "common/net/remote.h"

// The exit status when the key is absent. Any other failure gives EXIT_USAGE, as with grep.
#define EXIT_ABSENT 1

struct invocation {
	const char *server;
	struct cluster_choice cluster;
	bool udp, whole_region;
	uint64_t ttl_s;
	uint64_t flags;
	char **operands;
	int operand_count;
	struct remote remote;
	struct buffer request;
	struct cluster_session session; // with --cluster, in place of `remote`
};

#define INVOCATION_ROWS                          \
	REMOTE_SERVER_OPTION(struct invocation), \
		CLUSTER_OPTION_ROWS(offsetof(struct invocation, cluster))

struct remote_command {
	struct option_table options;
	int fewest_operands, most_operands;
	int most_keys; // how many of the first operands are keys
	// Returns an exit status or a negative errno.
	int (*run)(struct invocation *invocation, struct error *error);
};

// Parses the arguments, connects, runs the command and reports its failure.
int remote_command_main(const struct remote_command *command, int argc, char **argv);

// Writes to standard output: escaped for a terminal, as it is otherwise.
void output_bytes(struct span bytes);
