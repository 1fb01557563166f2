// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A session turns one client's received bytes into reply bytes, in the text, meta or binary
// protocol. It knows nothing of sockets. It belongs to one worker, and so needs no lock.

#pragma once

#include "common/base/buffer.h"
#include "common/base/peer.h"
#include "protocol/service.h"

struct session;

// A session for datagrams refuses stats and dumps, and writes unless the service allows them.
struct session *session_create(const struct service *service, struct cache_worker *worker,
			       bool datagrams);
void session_destroy(struct session *session);

// The first and the last call for a session that serves a connection.
void session_connect(struct session *session, struct peer peer, void *connection);
void session_disconnect(struct session *session, enum close_reason reason);
// Names the client of the datagram that is to be run next.
void session_start_datagram(struct session *session, struct peer peer);

// A session that has become a watcher needs turns without any input. A worker calls this between
// its passes, and `wake` gives one to a connection. Returns how many milliseconds the worker may
// sleep, or -1 for any time.
int sessions_wake_watchers(const struct service *service, const struct cache_worker *worker,
			   void (*wake)(void *connection));

// Runs requests from the front of `input`, which may have moved since the last call. The worker is
// online. A reply that `output` cannot grow to hold becomes a SERVER_ERROR.
struct session_outcome session_run(struct session *session, struct span input,
				   struct buffer *output, struct session_turn turn);

// The caller cannot buffer the rest of the request that `input` begins. The session answers it with
// an error, and skips it as it arrives or closes.
struct session_outcome session_refuse(struct session *session, struct span input,
				      struct buffer *output);

// What a session in another process needs, besides the input, to go on from this one.
struct session_state {
	uint64_t skip_bytes; // of an answered request, still to arrive
	uint8_t protocol; // an enum session_protocol
	uint8_t replays_deletes;
	uint8_t closing;
	uint8_t was_watching;
	uint32_t login; // the connection's; see common/server/login.h
};

// Brings the session to the start of a request. A multiget that is under way becomes a new one,
// whose first words go into `input_start`. So does a watcher's command. A report is finished, or
// ended with an error, in `output`. The worker is online.
struct session_state session_suspend(struct session *session, struct buffer *input_start,
				     struct buffer *output);
void session_resume(struct session *session, const struct session_state *state);

// Forgets any unfinished request, between one datagram and the next.
void session_reset(struct session *session);
