// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the handlers of all three protocols work with: the session's state, the check of access, and
// the cache's operations with memcached's counters added. A handler runs on an online worker. An
// operation that waits for memory goes offline meanwhile, so no item may be kept across one.

#pragma once

#include "cache/operations.h"
#include "common/proto/answer.h"
#include "common/proto/binary.h"
#include "protocol/events.h"
#include "protocol/service.h"

// A get, gets, gat or gats whose line has been checked and whose remaining keys begin the input.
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
	struct client_events events; // with the client's address
	void *connection; // for sessions_wake_watchers()
	bool datagrams; // its requests come by UDP
	bool replays_deletes; // the client has sent REPLAYS_DELETES_REQUEST
	enum session_protocol protocol;

	// Without these two, a request that arrived a byte at a time would be parsed at each byte.
	size_t searched_bytes; // of the input, without finding a line's end
	size_t wanted_bytes; // the length of a request whose value is on its way
	size_t skip_bytes; // of an answered request, still to arrive
	struct multiget multiget;
	struct report *report; // in progress
	struct watcher *watcher; // once the client has sent `watch`
	bool resumes_watch; // the input begins with the `watch` of the run before
	struct binary_request binary; // the latest; its spans are valid only during its step

	// Valid during one call.
	struct span input; // what is not yet consumed
	struct buffer *output;
	size_t output_bytes; // the output's length at which this turn ends
	bool refusing; // no more of this request can be buffered
	bool needs_input; // the request at the front of the input is not whole yet
	bool closing;
};

// Drops a request from the input, and whatever part of it is still to come.
static inline void session_consume(struct session *session, size_t count) {
	size_t present = MIN(count, session->input.length);
	session->input = span_skip(session->input, present);
	session->skip_bytes = count - present;
}

static inline struct optional optional_if(bool given, uint64_t value) {
	return (struct optional){given, value};
}

// Every command passes through this before it runs. NULL, or the error with which to refuse it.
const char *session_check_access(struct session *session, enum access access);

// Whether a group of stats, or a dump, is to be refused because it would name keys. `words` begin
// with its name.
bool session_hides_report(const struct session *session, struct span words);

// False if the value is still on its way, and the request is to be run again when it has come.
// Otherwise `status` is CACHE_OK and write->value is set, or the value is refused unread.
bool counted_receive(struct session *session, struct incoming_value value,
		     struct write_request *write, enum cache_status *status);

struct cache_result counted_write(struct session *session, const struct write_request *request);
struct cache_result counted_delete(struct session *session, const struct delete_request *request);
struct cache_result counted_meta_delete(struct session *session,
					const struct delete_request *request);
struct cache_result counted_incr_decr(struct session *session,
				      const struct incr_decr_request *request);
struct cache_result counted_fetch(struct session *session, const struct fetch_request *request);
struct cache_result counted_touch(struct session *session, struct span key, uint32_t deadline_s);

// False if flushing is disabled.
bool counted_flush(struct session *session, int64_t exptime);

// What a storage command does, before any CAS is considered.
enum write_mode write_mode_of(enum command command);

// The rest is shared by the text and meta protocols.

// Answers a request that makes no sense, and counts it.
void text_reject(struct session *session, const char *error);

// Sets write->value. False if it has not come yet, or has been answered with an error.
bool text_receive(struct session *session, const struct request *request,
		  struct write_request *write, bool replaces);

// Answers with an error if the result is one, in the words that text and meta share.
bool text_reply_failure(struct session *session, const struct cache_result *result);
