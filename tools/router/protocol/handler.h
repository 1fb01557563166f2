// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the handlers of all three protocols work with.
//
// A handler runs twice for a request that goes to a server; see session.h. It is written as if it
// ran once: it calls session_ask(), returns if that gives no result, and otherwise writes its
// reply. What it does to the output and to `position` in the first run is undone.

#pragma once

#include "common/proto/binary.h"
#include "common/proto/reply.h"
#include "common/server/session_kind.h"
#include "router/protocol/leases.h"

#include <sys/param.h>

// The most requests, or keys of a multiget, in one batch.
#define RUN_LIMIT 512

// The requests of one batch are all of one kind, as they may take effect in any order.
enum run_kind {
	RUN_READS,
	RUN_GATS, // like reads, these are asked again if their values do not all fit
	RUN_WRITES,
	RUN_FLUSH,
};

// A get, gets, gat or gats whose line has been checked and whose remaining keys begin the input.
struct multiget {
	enum command command;
	int32_t exptime;
	bool has_several_keys;
	size_t keys_bytes; // 0 when none is under way
	size_t ending_bytes; // the rest of the line, after the last key
};

// How far the session is with its client's bytes.
struct position {
	struct span input; // what is not yet consumed; valid during one call
	struct multiget multiget;
	// Without these two, a request that arrived a byte at a time would be parsed at each byte.
	size_t searched_bytes; // of the input, without finding a line's end
	size_t wanted_bytes; // the length of a request whose value is on its way
	size_t skip_bytes; // of an answered request, still to arrive
	bool needs_input; // the request at the front of the input is not whole yet
	bool refusing; // no more of that request can be buffered
	bool closing;
};

struct session {
	struct router_service *service;
	struct connection *connection;
	enum session_protocol protocol;
	struct position position;
	struct buffer *output; // valid during one call
	struct buffer failure; // the line that will end the multiget in place of END, if any
	struct misses misses;

	struct memlane_batch *batch; // NULL while no request has been asked
	enum run_kind run_kind;
	size_t run_limit; // the most requests in the batch
	size_t passed_gets; // those of them that are an `mg` for a value, passed on as it is
	bool run_is_over; // the request at hand did not fit in the batch
	bool is_answering; // the batch has ended, and its requests are parsed again
	size_t answered; // of its results
	// A ring of bits, one for each request from the next to be answered on. It is set if the
	// request has won meta's W, which a server does not repeat when the request is asked again.
	uint8_t wins[RUN_LIMIT / NBBY];
	size_t next_win;
	struct memlane_result result; // the latest, as the client is to see it
};

// The result of `request`, or NULL if there is none yet. A handler calls it at most once in a run.
// Each status but MEMLANE_OK, MEMLANE_MISS and MEMLANE_REFUSED is a failure.
const struct memlane_result *session_ask(struct session *session, enum run_kind kind,
					 struct memlane_request request);

// Call it for each result of a batch that has ended, before any is answered.
void session_note_result(struct session *session, size_t index);

// A request for `key`, which may have any bytes. Its TTL is `exptime`.
struct memlane_request request_for(enum memlane_verb verb, struct span key, int32_t exptime);

// What a storage command does, before any CAS is considered.
enum memlane_verb storage_verb_of(enum command command);

// Whether what a handler does now is final, and is not going to be undone and done again.
static inline bool session_is_final(const struct session *session) {
	return session->batch == NULL || session->is_answering;
}

// Drops a request from the input, and whatever part of it is still to come.
static inline void session_consume(struct session *session, size_t count) {
	struct position *position = &session->position;
	size_t present = MIN(count, position->input.length);
	position->input = span_skip(position->input, present);
	position->skip_bytes = count - present;
}

static inline bool result_is_failure(const struct memlane_result *result) {
	return result->status != MEMLANE_OK && result->status != MEMLANE_MISS &&
	       result->status != MEMLANE_REFUSED;
}

static inline struct span result_value(const struct memlane_result *result) {
	return (struct span){result->value, result->value_length};
}

// True, with the value in `request`, once it has arrived. Otherwise `error` is the line with which
// to refuse it, or NULL if the handler is to return and be run again.
bool session_receive(struct session *session, struct incoming_value value,
		     struct memlane_request *request, const char **error);

// The rest is shared by the text and meta protocols.

// Answers a request that makes no sense, and counts it.
void text_reject(struct session *session, const char *error);

// As session_receive(), but it answers any error itself.
bool text_receive(struct session *session, const struct request *line,
		  struct memlane_request *request, bool replaces);

// Appends the error line of a result that is a failure. False if it is none.
bool text_append_failure(struct buffer *output, const struct memlane_result *result);
