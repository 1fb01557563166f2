// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A replication stream costs the server a system call and a packet for each message, which is most
// of its work. Its SQL functions give the same messages in bulk, several times as fast. So after an
// outage the daemon reads through those first, from a temporary copy of its slot.

#pragma once

#include "sync/core/shutdown.h"
#include "sync/postgresql/connection.h"

struct catch_up {
	const struct sync_settings *settings;
	const struct shutdown *shutdown;
	// Gets each message from the slot's position on. The failure of either ends the reading.
	int (*take)(void *context, struct span message, struct error *error);
	// Says that the last chunk is about to be read, so that the stream can meanwhile skip to
	// its end.
	int (*nears_end)(void *context, struct error *error);
	void *context;
	struct connection connection; // the caller zeroes it
};

// Reads as much of the WAL between the two LSNs as is worth it, which may be none, and always whole
// transactions. Returns whether that was all of it.
int catch_up_run(struct catch_up *catch_up, uint64_t from_lsn, uint64_t end_lsn,
		 struct error *error);
