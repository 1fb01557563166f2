// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Asks the server for its binary log, as a replica would, and receives the events.

#pragma once

#include "sync/binlog/database.h"
#include "sync/binlog/event.h"

// Both take a connection that is open, and is of no other use afterwards. `has_checksums` is the
// server's present setting.

// Asks for all that follows the position, and for a heartbeat every 100 ms while there is no more.
int stream_follow(struct database *stream, const struct sync_settings *settings,
		  const struct position *position, bool has_checksums, struct error *error);

// Asks for what the log holds now, from a place in one of its files.
int stream_read_file(struct database *stream, const struct sync_settings *settings,
		     const char *file, uint64_t offset, bool has_checksums, struct error *error);

// The event lasts until the next call. -ESTALE if the server cannot send what was asked for, and
// -ENOENT after the last event of stream_read_file().
int stream_take_event(struct database *stream, struct span *event, struct error *error);
