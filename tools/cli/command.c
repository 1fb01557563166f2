// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/command.h"

#include "common/store/bounds.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

static int check_key(const char *key, struct error *error) {
	if (key[0] == '\0' || strlen(key) > KEY_LIMIT_BYTES || strpbrk(key, " \r\n") != NULL)
		return error_set(error, -EINVAL,
				 "a key is 1 to %d bytes with no space or line end, not '%.60s'",
				 KEY_LIMIT_BYTES, key);
	return 0;
}

static int check_target(const struct invocation *invocation, const char *default_server,
			struct error *error) {
	if (invocation->cluster.path == NULL &&
	    (invocation->cluster.name || invocation->whole_region))
		return error_set(error, -EINVAL, "--from and --region need --cluster FILE");
	if (invocation->cluster.path != NULL && invocation->server != default_server)
		return error_set(error, -EINVAL, "give either --server or --cluster");
	return 0;
}

static int parse(const struct remote_command *command, struct invocation *invocation, int argc,
		 char **argv, struct error *error) {
	options_set_defaults(&command->options, invocation);
	const char *default_server = invocation->server;
	int first = options_parse(&command->options, invocation, argc, argv, error);
	if (first < 0)
		return first;
	int count = argc - first;
	if (count < command->fewest_operands || count > command->most_operands)
		return error_set(error, -EINVAL, "usage: %s [OPTION]... %s",
				 command->options.command, command->options.operands);
	invocation->operands = argv + first;
	invocation->operand_count = count;
	int status = check_target(invocation, default_server, error);
	for (int i = 0; i < MIN(count, command->most_keys) && status == 0; i++)
		status = (invocation->cluster.path ? cluster_check_key
						   : check_key)(invocation->operands[i], error);
	return status;
}

static int run_on_server(const struct remote_command *command, struct invocation *invocation,
			 struct error *error) {
	int status = remote_open(&invocation->remote, invocation->server,
				 invocation->udp ? REMOTE_UDP : REMOTE_TCP, error);
	if (status < 0)
		return status;
	status = command->run(invocation, error);
	remote_close(&invocation->remote);
	buffer_free(&invocation->request);
	return status;
}

static int run_on_cluster(const struct remote_command *command, struct invocation *invocation,
			  struct error *error) {
	int status = cluster_session_open(&invocation->session, &invocation->cluster, error);
	if (status == 0)
		status = command->run(invocation, error);
	cluster_session_close(&invocation->session);
	return status;
}

int remote_command_main(const struct remote_command *command, int argc, char **argv) {
	struct invocation invocation = {.request = buffer_growing(2 * VALUE_LIMIT_BYTES)};
	struct error error;
	int status = parse(command, &invocation, argc, argv, &error);
	if (status == 0)
		status = (invocation.cluster.path ? run_on_cluster
						  : run_on_server)(command, &invocation, &error);
	return cluster_command_conclude(status, &error);
}

void output_bytes(struct span bytes) {
	struct buffer escaped = buffer_growing(SIZE_MAX);
	if (isatty(STDOUT_FILENO)) {
		buffer_append_escaped(&escaped, bytes);
		bytes = buffer_span(&escaped);
	}
	if (bytes.length > 0)
		fwrite(bytes.data, 1, bytes.length, stdout);
	buffer_free(&escaped);
}
