// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/protocol/session.h"

#include "router/protocol/binary_commands.h"
#include "router/protocol/text_commands.h"

#include <stdlib.h>

static void *session_create(void *service, struct connection *connection) {
	struct session *session = malloc(sizeof(*session));
	if (session == NULL)
		return NULL;
	*session = (struct session){
		.service = service,
		.connection = connection,
		.protocol = (enum session_protocol)((struct router_service *)service)->protocol,
		.failure = buffer_growing(LINE_LIMIT_BYTES),
		.run_limit = RUN_LIMIT};
	misses_init(&session->misses);
	return session;
}

static void end_batch(struct session *session) {
	session->service->busy_sessions--;
	session->service->passed_gets -= session->passed_gets;
	session->passed_gets = 0;
	memlane_batch_free(session->batch);
	session->batch = NULL;
	session->is_answering = false;
}

static void session_destroy(void *argument) {
	struct session *session = argument;
	if (session->batch != NULL)
		end_batch(session);
	misses_free(&session->misses, session->service);
	buffer_free(&session->failure);
	free(session);
}

// Runs one request, or one key of a multiget.
static void step(struct session *session) {
	struct position *position = &session->position;
	if (session->protocol == PROTOCOL_AUTO)
		session->protocol = (uint8_t)position->input.data[0] == BINARY_REQUEST_MAGIC
					    ? PROTOCOL_BINARY
					    : PROTOCOL_ASCII;
	position->wanted_bytes = 0;
	if (session->protocol == PROTOCOL_BINARY)
		binary_step(session);
	else
		text_step(session);
	// Without its whole line or head, there is no telling where a refused request ends.
	if (position->refusing && position->needs_input) {
		if (session->protocol == PROTOCOL_ASCII)
			reply_line(session->output, ERROR_NO_BUFFER);
		position->closing = true;
	}
	position->refusing = false;
}

static bool has_work(const struct position *position) {
	return !position->closing && !position->needs_input &&
	       position->input.length >= MAX(position->wanted_bytes, 1);
}

// Whether the next request must be asked again, mostly because the batch had no space for its
// value.
static bool next_is_left_over(struct session *session) {
	const struct memlane_result *next = memlane_batch_result(session->batch, session->answered);
	return session->answered > 0 && session->run_kind <= RUN_GATS &&
	       (next->status == MEMLANE_NO_MEMORY ||
		leases_miss_is_outdated(&session->misses, next));
}

// Values that are left over have crossed the network for nothing, so the next batch asks for only
// as many as fitted.
static void answer_batch(struct session *session) {
	size_t count = memlane_batch_count(session->batch);
	for (size_t i = 0; i < count; i++)
		session_note_result(session, i);
	session->is_answering = true;
	session->answered = 0;
	while (session->answered < count && !next_is_left_over(session))
		step(session);
	session->run_limit = session->answered < count ? session->answered
						       : MIN(session->run_limit + count, RUN_LIMIT);
	end_batch(session);
}

// Runs requests that need no server, up to the first that does. From there it only adds requests to
// a batch, and then goes back to that one.
static void start_batch(struct session *session, struct session_turn turn) {
	struct position *position = &session->position;
	struct position first = *position;
	size_t output_length = session->output->length;
	session->run_is_over = false;
	for (size_t requests = 0; requests < turn.requests && output_length < turn.output_bytes &&
				  has_work(position) && !session->run_is_over;) {
		step(session);
		requests += position->multiget.keys_bytes == 0;
		if (session->batch != NULL) {
			buffer_truncate(session->output, output_length);
		} else {
			first = *position;
			output_length = session->output->length;
		}
	}
	if (session->batch == NULL)
		return;
	*position = first;
	session->service->busy_sessions++;
	memlane_batch_start(session->batch);
}

static struct session_outcome session_run(void *argument, struct span input, struct buffer *output,
					  struct session_turn turn) {
	struct session *session = argument;
	struct position *position = &session->position;
	session->output = output;
	position->input = input;
	position->needs_input = false;
	if (input.length > 0)
		session_consume(session, position->skip_bytes);
	if (session->batch != NULL)
		answer_batch(session);
	if (!output->overflowed)
		start_batch(session, turn);
	if (position->closing)
		return (struct session_outcome){SESSION_CLOSED, input.length, 0};
	return (struct session_outcome){
		.status = session->batch != NULL ? SESSION_WAITING
			  : has_work(position)   ? SESSION_PAUSED
						 : SESSION_NEEDS_INPUT,
		.consumed_bytes = input.length - position->input.length,
		.wanted_bytes = position->wanted_bytes,
	};
}

static struct session_outcome session_refuse(void *argument, struct span input,
					     struct buffer *output) {
	struct session *session = argument;
	session->position.wanted_bytes = 0;
	session->position.refusing = input.length > session->position.skip_bytes;
	return session_run(session, input, output, (struct session_turn){SIZE_MAX, 1});
}

const struct session_kind router_session_kind = {
	.create = session_create,
	.destroy = session_destroy,
	.run = session_run,
	.refuse = session_refuse,
};
