// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Deletes that a server has missed, which are replayed when it returns. The client does not read
// the server until it has acknowledged them all, or it could serve a value that was replaced while
// it was away.

#pragma once

#include "libmemlane/transport/server.h"

// Keeps a delete until the server can take it. False if it is lost: the queue is full, and no flush
// will make up for that.
bool delete_queue_add(struct server *server, const struct missed_delete *missed);
// The same for a delete that a router has answered with an error. It is kept in memory alone.
bool delete_queue_add_refused(struct server *server, const struct missed_delete *missed);
// The same for a flush. False for a router, which would empty every server behind it.
bool delete_queue_add_flush(struct server *server);

// Call it in every pass while the server is active. Submits the next deletes if it can take them,
// and after the last of them the flush, if one is needed.
void delete_queue_replay(struct server *server);
// When that is next needed, whatever arrives. NEVER_MS if it is not.
uint64_t delete_queue_due_ms(const struct server *server);

// For spool_replay.c: puts one of the spool's deletes in the queue, and takes all that wait out
// again.
void delete_queue_load(struct server *server, const struct missed_delete *missed);
void delete_queue_unload(struct server *server);

static inline bool server_can_replay(const struct server *server) {
	return !server->down && server->stream.lingering_socket < 0;
}

static inline bool delete_queue_is_empty(const struct server *server) {
	return server->delete_queue.count == 0 && !server_has_missed_deletes(server);
}

// Whether every delete that the server misses is sent again, or made up for by a flush.
bool delete_queue_covers_all_writes(const struct server *server);

void delete_queue_free(struct server *server);
