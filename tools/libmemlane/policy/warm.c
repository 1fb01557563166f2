// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Filling a cold cluster from a warm one.
//
// The warm cluster may not have heard of a delete that the cold one has. That delete's hold-off
// refuses our add, and then the copy is thrown away.

#include "libmemlane/policy/read.h"

// A copy must reach the cold server while the hold-off of any delete that it has missed still runs.
#define COPY_AGE_LIMIT_MS (COLD_HOLDOFF_S * 1000 / 2)

static void add_done(struct command *command, const struct answer *answer) {
	struct operation *operation = reader_of(command);
	counters_of(operation)->warm_copies += answer->status == MEMLANE_OK;
	counters_of(operation)->warm_copies_refused += answer->status != MEMLANE_OK;
	if (answer->status != MEMLANE_OK) {
		read_missed(operation);
		return;
	}
	struct answer copy = {.value = command->value,
			      .flags = command->flags,
			      .version = command->version,
			      .ttl_s = command->ttl_s};
	read_settle(operation, &copy, MEMLANE_FROM_WARM);
	operation_end(operation);
}

static void warm_get_done(struct command *command, const struct answer *answer) {
	struct operation *operation = reader_of(command);
	struct reading *reading = &operation->reading;
	bool usable = answer->status == MEMLANE_OK &&
		      answer->version >= operation->request.version &&
		      operation->client->transport.now_ms < reading->asked_ms + COPY_AGE_LIMIT_MS;
	if (!usable || operation_is_settled(operation) ||
	    !operation_keep_value(operation, answer->value)) {
		read_missed(operation);
		return;
	}
	read_send(operation, reading->server,
		  (struct command){.kind = COMMAND_ADD,
				   .value = {operation->value, answer->value.length},
				   .flags = answer->flags,
				   .version = answer->version,
				   .ttl_s = answer->ttl_s,
				   .send_by_ms = reading->asked_ms + COPY_AGE_LIMIT_MS,
				   .needs_holdoff = true,
				   .done = add_done});
}

void warm_begin(struct operation *operation, const struct pool *warm_pool) {
	struct route route = route_within(warm_pool);
	struct server *server = route_next_copy(operation->client, &route, &operation->key);
	if (server == NULL) {
		read_missed(operation);
		return;
	}
	operation->reading.asked_ms = operation->client->transport.now_ms;
	read_send(operation, server,
		  (struct command){.kind = COMMAND_GET,
				   .details = true,
				   .over_udp = read_may_use_udp(operation, warm_pool),
				   .done = warm_get_done});
}
