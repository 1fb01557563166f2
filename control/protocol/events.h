// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Tells the samplers, `stats detail` and the watchers what a client has done. All three protocols
// come here through the counted operations of handler.h.

#pragma once

#include "cache/operations.h"
#include "stats/groups.h"

// One client's way to them.
struct client_events {
	struct stats_source *stats;
	struct reader *reader;
	struct peer peer;
};

// Makes this the client of the reader's requests, until another is. The reader tells of the reads.
void events_serve(const struct client_events *events);
// Call it before `events` is freed.
void events_end(const struct client_events *events);

// The value of a write that was refused unread has only its length.
void events_note_write(const struct client_events *events, const struct write_request *write,
		       const struct cache_result *result);
void events_note_incr_decr(const struct client_events *events,
			   const struct incr_decr_request *change,
			   const struct cache_result *result);
// For touch, gat and mg with T, which are reads that the reader does not count.
void events_note_touch(const struct client_events *events, const struct fetch_request *fetch,
		       const struct cache_result *result);

// A deletion's line has the size of the value, so the first of these comes before the delete.
// `command` is a string literal.
void events_begin_delete(const struct client_events *events, struct span key,
			 struct watch_event *event);
void events_end_delete(const struct client_events *events, struct watch_event *event,
		       const char *command, enum cache_status status);

// This one also goes to the log.
void events_note_flush(const struct client_events *events, uint32_t deadline_s);
// For the start of a walk. It goes only to the log.
void events_note_flush_prefix(const struct client_events *events, struct span prefix);

void events_note_connect(const struct client_events *events);
void events_note_disconnect(const struct client_events *events, enum close_reason reason);
