// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// MariaDB compresses single events with zlib. MySQL compresses all the events of a transaction with
// zstd, into one event that it calls a payload.

#pragma once

#include "sync/core/cursor.h"

// Twice the most that max_allowed_packet can be.
#define EVENT_LIMIT_BYTES (2 * GIBIBYTE)
#define EVENT_HEADER_BYTES 19

// Replaces the rest of an event, which log_bin_compress has compressed, with its plain form in
// `storage`.
void cursor_inflate(struct cursor *cursor, struct buffer *storage);

// Gives a payload's events one at a time, so that memory is needed only for the longest. Zero it to
// start.
struct payload {
	struct ZSTD_DCtx_s *context;
	bool is_compressed;
	struct span input;
	struct buffer event;
};

// `body` must last until the last event is taken. False if it is damaged, or of an unknown kind.
bool payload_open(struct payload *payload, struct cursor body);
// Returns 1 and an event without a checksum, or 0 at the end, or -1 if the payload is damaged.
int payload_take_event(struct payload *payload, struct span *event);
void payload_free(struct payload *payload);
