// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a connection asks of its session. A session turns one client's received bytes into reply
// bytes, and knows nothing of sockets. It belongs to one worker, and so needs no lock.

#pragma once

#include "common/base/buffer.h"
#include "common/proto/protocol.h"

enum session_status {
	SESSION_NEEDS_INPUT, // what is left of the input is less than a request
	SESSION_PAUSED, // it used up its turn; call again once the output has drained
	SESSION_CLOSED, // send the output, then close
	// It has asked other servers about the requests at the front of the unconsumed input. The
	// connection sends any output, keeps that input, reads nothing more, and counts as neither
	// idle nor stalled. The next run comes after connection_wake(), and never waits for the
	// client: if older output is still unsent, the turn has no requests, and its output joins
	// the queue. In that run the session writes all the replies, whatever the turn's limits.
	SESSION_WAITING,
};

// What one call may do before it pauses.
struct session_turn {
	size_t output_bytes; // it starts no further reply or key once the output is this long
	// 0 means: finish what is under way, and start nothing. The session then pauses, unless no
	// input is left.
	size_t requests;
};

struct session_outcome {
	enum session_status status;
	size_t consumed_bytes; // the caller drops these from the front of its input
	size_t wanted_bytes; // with SESSION_NEEDS_INPUT: the request's length, or 0 if unknown
};

struct connection;

struct session_kind {
	// NULL if memory is short.
	void *(*create)(void *service, struct connection *connection);
	// A waiting session is destroyed if its connection fails, or the process is ending.
	void (*destroy)(void *session);
	// Runs requests from the front of `input`, which may have moved since the last call. If
	// `output` is left overflowed, the connection is closed.
	struct session_outcome (*run)(void *session, struct span input, struct buffer *output,
				      struct session_turn turn);
	// The connection cannot buffer the rest of the request that `input` begins. The session
	// answers it with an error, and skips it as it arrives or closes. It may also wait.
	struct session_outcome (*refuse)(void *session, struct span input, struct buffer *output);
};

// Has a waiting session run again before its worker sleeps. It is not run inside this call.
void connection_wake(struct connection *connection);

// Whether the connections together keep more than --buffer-limit. It takes no lock.
bool connection_memory_is_short(const struct connection *connection);
