// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A session from the inside: what the three front ends share.

#pragma once

#include "cache/operations.h"
#include "common/proto/answer.h"
#include "common/proto/binary.h"
#include "protocol/session.h"

// A get, gets, gat or gats whose line has been checked and whose keys lead the input.
struct multiget {
	enum command command;
	int32_t exptime;
	uint32_t deadline_s;
	size_t keys_bytes; // 0 when none is under way
	size_t ending_bytes; // the rest of the line, after the last key
};

struct session {
	const struct service *service;
	struct cache_worker *worker;
	struct reader *reader;
	bool datagrams;
	bool replays_deletes;
	enum session_protocol protocol;

	// These two keep the work linear when a request arrives a byte at a time.
	size_t searched_bytes; // of the input, without finding a line's end
	size_t wanted_bytes; // the length of a request whose value is on its way
	size_t skip_bytes; // of an answered request, still to arrive
	struct multiget multiget;
	struct report *report; // in progress
	struct binary_request binary; // the latest; its spans last only for its step

	// Valid during one call.
	struct span input; // what is not yet consumed
	struct buffer *output;
	size_t output_bytes; // the turn's
	bool refusing; // no more of this request can be buffered
	bool starved;
	bool closing;
};

// Each step does a bounded piece of work at the front of the input.
void text_step(struct session *session);
void binary_step(struct session *session);
void multiget_step(struct session *session);
void report_stream_step(struct session *session);

// Drops what is left of the line.
void multiget_end(struct session *session);

// Drops a request from the input, and whatever part of it is still to come.
static inline void session_consume(struct session *session, size_t count) {
	size_t present = MIN(count, session->input.length);
	session->input = span_skip(session->input, present);
	session->skip_bytes = count - present;
}

// Every command passes through this. NULL, or the counted reason why this session does not run it.
const char *session_forbids(struct session *session, enum access access);

// Whether the service keeps back a group of stats, or a dump, because it names keys.
bool session_hides_report(const struct session *session, struct span name);

static inline struct optional optional_if(bool given, uint64_t value) {
	return (struct optional){given, value};
}
