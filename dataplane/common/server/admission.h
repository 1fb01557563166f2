// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a connection goes through before its session is given a byte: the TLS handshake, and then
// the login. Both together have a deadline, so that strangers cannot keep the server's connections.

#pragma once

#include "common/server/front_end.h"
#include "common/store/counters.h"

#define ADMISSION_LIMIT_MS 20000

// All zero on a server without -Z, -Y and -S. Writer: the connection's worker.
struct admission {
	struct tls *tls; // or NULL
	uint64_t due_ms; // on the steady clock; 0 once the connection has been admitted
	uint32_t login; // see security.h
	uint32_t failed_logins;
};

static inline bool admission_is_pending(const struct admission *admission) {
	return UNLIKELY(admission->due_ms != 0);
}

static inline bool admission_needs_handshake(const struct admission *admission) {
	return UNLIKELY(admission->tls != NULL) && !tls_is_established(admission->tls);
}

// False if memory is short. End with admission_end() in any case, before the socket is closed.
bool admission_begin(struct admission *admission, const struct front_end *front, int socket);
void admission_end(struct admission *admission);

bool admission_is_overdue(const struct admission *admission);

// Whether a connection that the last run served without TLS, and with this login, may go on.
bool admission_may_resume(const struct front_end *front, int socket, uint32_t login);
// Gives such a connection its login back.
void admission_resume(struct admission *admission, uint32_t login);

// Goes on with the handshake. False if it has failed.
bool admission_shake_hands(struct admission *admission, struct counters *counters);
// Counts and logs the fault, if it was one of TLS that ended the connection.
void admission_report_fault(const struct admission *admission, int socket,
			    struct counters *counters);

// Takes the session's place until the client has logged in. It runs one request.
struct session_outcome admission_run(struct admission *admission, const struct front_end *front,
				     int socket, struct counters *counters, struct span input,
				     struct buffer *output);
