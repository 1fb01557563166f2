// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/command.h"
#include "cli/commands.h"
#include "common/base/clock.h"
#include "common/store/bounds.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

// The protocol reads a larger number as a date.
#define RELATIVE_LIMIT_S (30ULL * 24 * 60 * 60)

static const struct option_row rows[] = {
	INVOCATION_ROWS,
	{"ttl", 't', OPTION_NUMBER, offsetof(struct invocation, ttl_s), "SECONDS", "0",
	 .maximum = INT32_MAX, .help = "how long the value lives; 0 for no limit"},
	{"flags", 'f', OPTION_NUMBER, offsetof(struct invocation, flags), "NUMBER", "0",
	 .help = "the client flags to store with it"},
};

static int read_standard_input(struct buffer *value, struct error *error) {
	char block[BUFSIZ];
	for (size_t length; !value->overflowed && (length = fread(block, 1, sizeof(block), stdin));)
		buffer_append(value, (struct span){block, length});
	if (ferror(stdin))
		return error_set(error, -errno, "cannot read the value: %s", strerror(errno));
	if (value->overflowed)
		return error_set(error, -EFBIG, "the value is over %llu MB; store it in parts",
				 VALUE_LIMIT_BYTES / MEBIBYTE);
	return 0;
}

static int store_in_cluster(struct invocation *invocation, struct span value, struct error *error) {
	const struct memlane_result *result;
	int status = cluster_session_call(
		&invocation->session,
		MEMLANE_REQUEST(.verb = MEMLANE_SET, .key = invocation->operands[0],
				.value = value.data, .value_length = value.length,
				.flags = invocation->flags, .ttl_s = (uint32_t)invocation->ttl_s),
		&result, error);
	return MIN(status, 0);
}

static int store(struct invocation *invocation, struct span value, struct error *error) {
	uint64_t expiry = invocation->ttl_s;
	if (expiry > RELATIVE_LIMIT_S)
		expiry += clock_wall_ms() / 1000;
	if (expiry > INT32_MAX)
		return error_set(error, -ERANGE,
				 "--ttl ends after 2038, the protocol's last date; 0 is no limit");
	if (invocation->cluster.path != NULL)
		return store_in_cluster(invocation, value, error);
	buffer_append_format(&invocation->request, "set %s %" PRIu64 " %" PRIu64 " %zu\r\n",
			     invocation->operands[0], invocation->flags, expiry, value.length);
	buffer_append(&invocation->request, value);
	buffer_append(&invocation->request, SPAN("\r\n"));
	struct span line;
	int status = remote_flush(&invocation->remote, &invocation->request, error);
	if (status == 0)
		status = remote_read_line(&invocation->remote, &line, error);
	if (status == 0 && !span_equal(line, SPAN("STORED")))
		return remote_refuse_line(&invocation->remote, line, error);
	return status;
}

static int set_key(struct invocation *invocation, struct error *error) {
	if (invocation->operand_count == 2)
		return store(invocation, span_of(invocation->operands[1]), error);
	struct buffer value = buffer_growing(VALUE_LIMIT_BYTES);
	int status = read_standard_input(&value, error);
	if (status == 0)
		status = store(invocation, value.data ? buffer_span(&value) : SPAN(""), error);
	buffer_free(&value);
	return status;
}

int set_main(int argc, char **argv) {
	static const struct remote_command command = {
		.options = {"memlane set", "KEY [VALUE]",
			    "Store VALUE, or else standard input, over TCP.", rows,
			    ARRAY_LENGTH(rows)},
		.fewest_operands = 1,
		.most_operands = 2,
		.most_keys = 1,
		.run = set_key,
	};
	return remote_command_main(&command, argc, argv);
}
