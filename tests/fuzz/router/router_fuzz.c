// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A connection to a router, in any of the three protocols. A session parses a request once to ask
// the servers and again to answer it, and the two passes must agree. So the input is played with
// one request in each turn, and again as its first byte says. Both must give the same replies,
// writes and counts.

#include "common/base/assertions.h"
#include "fuzz/router/batches.h"
#include "router/protocol/service.h"
#include "router/protocol/session.h"

#include <stdlib.h>

#define TURN_LIMIT 100000
#define SMALL_INPUT_BYTES 40

enum delivery_bits {
	DELIVERY_PIECES = 0x03,
	DELIVERY_LEFT_OVERS = 1 << 2,
	DELIVERY_SHORT_MEMORY = 1 << 3,
	DELIVERY_ONE_REQUEST = 1 << 4,
	DELIVERY_STARTS_NOTHING = 1 << 5, // a turn that answers a batch starts no other
	// These two change the replies, so only the assertions and the sanitizers judge them.
	DELIVERY_SMALL_INPUT = 1 << 6,
	DELIVERY_LEASES = 1 << 7,
};

struct connection {
	uint8_t delivery;
	struct memlane_client client;
	struct counters counters;
	struct buffer output;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void connection_wake(UNUSED struct connection *connection) {
}

bool connection_memory_is_short(const struct connection *connection) {
	return connection->delivery & DELIVERY_SHORT_MEMORY;
}

// The row shows whether `stats` ran after just the requests before it.
static bool print_stats(struct router_service *service, struct span group, stat_emitter *emit,
			void *context) {
	if (group.length == 0)
		emit(context, SPAN("hash"),
		     service->client->writes_hash % 2 == 0 ? SPAN("even") : SPAN("odd"));
	return group.length == 0;
}

static void reset_stats(struct router_service *service) {
	*service->counters = (struct counters){0};
}

// The input is at a new address in each turn, with nothing after it.
static struct session_outcome take_turn(struct connection *connection, void *session,
					struct span input, bool was_waiting, bool refuses) {
	struct session_turn turn = {64 * KIBIBYTE,
				    connection->delivery & DELIVERY_ONE_REQUEST ? 1 : 20};
	if (was_waiting && (connection->delivery & DELIVERY_STARTS_NOTHING))
		turn.requests = 0;
	char *copy = malloc(MAX(input.length, 1));
	ASSERT(copy != NULL);
	input.data = memcpy(copy, input.data, input.length);
	struct buffer output = buffer_growing(SIZE_MAX);
	struct session_outcome outcome =
		refuses ? router_session_kind.refuse(session, input, &output)
			: router_session_kind.run(session, input, &output, turn);
	ASSERT(outcome.consumed_bytes <= input.length && !output.overflowed);
	if (output.length > 0)
		buffer_append(&connection->output, buffer_span(&output));
	buffer_free(&output);
	free(copy);
	return outcome;
}

static void converse(struct connection *connection, struct router_service *service,
		     struct span input) {
	static const size_t piece_bytes[] = {SIZE_MAX, 5, 23, 700};
	void *session = router_session_kind.create(service, connection);
	ASSERT(session != NULL);
	struct session_outcome outcome = {.status = SESSION_NEEDS_INPUT};
	size_t held_bytes = 0; // of the front of `input`, which has arrived
	for (size_t turns = 0; outcome.status != SESSION_CLOSED; turns++) {
		ASSERT(turns < TURN_LIMIT);
		bool needs_input = outcome.status == SESSION_NEEDS_INPUT;
		bool refuses = needs_input && (connection->delivery & DELIVERY_SMALL_INPUT) &&
			       held_bytes >= SMALL_INPUT_BYTES;
		if (needs_input && !refuses && held_bytes == input.length)
			break;
		if (needs_input && !refuses)
			held_bytes += MIN(piece_bytes[connection->delivery & DELIVERY_PIECES],
					  input.length - held_bytes);
		outcome = take_turn(connection, session, (struct span){input.data, held_bytes},
				    outcome.status == SESSION_WAITING, refuses);
		input = span_skip(input, outcome.consumed_bytes);
		held_bytes -= outcome.consumed_bytes;
		ASSERT(service->busy_sessions == (outcome.status == SESSION_WAITING));
	}
	router_session_kind.destroy(session);
	ASSERT(connection->client.batch_count == 0);
}

static void play(struct connection *connection, uint8_t delivery, struct span input) {
	*connection = (struct connection){.delivery = delivery,
					  .client.left_over_interval =
						  delivery & DELIVERY_LEFT_OVERS ? 2 : 0,
					  .output = buffer_growing(SIZE_MAX)};
	struct option_list prefixes = {(delivery & DELIVERY_LEASES) != 0, {"a"}};
	struct router_service service = {.value_limit_bytes = KIBIBYTE,
					 .lease_prefixes = &prefixes,
					 .counters = &connection->counters,
					 .print_stats = print_stats,
					 .reset_stats = reset_stats,
					 .client = &connection->client};
	converse(connection, &service, input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	if (size == 0)
		return 0;
	struct span input = {(const char *)data + 1, size - 1};
	struct connection plain, varied;
	play(&plain, DELIVERY_ONE_REQUEST, input);
	play(&varied, data[0], input);
	if (!(data[0] & (DELIVERY_SMALL_INPUT | DELIVERY_LEASES))) {
		ASSERT(plain.output.length == varied.output.length);
		ASSERT(plain.output.length == 0 ||
		       span_equal(buffer_span(&plain.output), buffer_span(&varied.output)));
		ASSERT(plain.client.writes_hash == varied.client.writes_hash);
		for (size_t i = 0; i < COUNTER_LIMIT; i++)
			ASSERT(plain.counters.named[i] == varied.counters.named[i]);
	}
	buffer_free(&plain.output);
	buffer_free(&varied.output);
	return 0;
}
