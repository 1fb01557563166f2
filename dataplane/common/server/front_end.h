// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the threads of a program that serves memcached's clients share: the listening sockets, and
// the limits on all connections together.

#pragma once

#include "common/server/budget.h"
#include "common/server/listeners.h"
#include "common/server/security.h"
#include "common/server/session_kind.h"

struct front_end {
	// These do not change once the workers run.
	const struct session_kind *session_kind;
	struct listeners listeners;
	struct security *security; // NULL without -Z, -Y and -S
	size_t value_limit_bytes; // of a request
	size_t output_limit_bytes; // of the replies of one turn
	// Once a client has gone, its requests are still run until they have made this many bytes
	// of replies. Without that, a session that waits between two pipelined writes could lose
	// the second.
	size_t discard_limit_bytes;
	// The memory that the copies of referenced values take (see send_queue.h). May be NULL.
	size_t (*copied_bytes)(const struct front_end *front);

	// Writer: the main thread, while the others are paused.
	const struct serving_settings *settings;

	struct budget budget;
	_Atomic uint64_t connection_count; // writers: the main thread adds, workers subtract
	_Atomic bool accepting; // writer: the main thread
	// Writer: the thread that reloads.
	_Atomic uint64_t connection_limit;
	_Atomic bool reload_failed;
};

static inline size_t front_end_copied_bytes(const struct front_end *front) {
	return front->copied_bytes != NULL ? front->copied_bytes(front) : 0;
}
