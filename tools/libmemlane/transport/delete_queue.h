// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Deletes that a server has missed, which are replayed when it returns. The client does not read
// the server until it has acknowledged them all, or it could serve a value that was replaced while
// it was away.

#pragma once

#include "libmemlane/transport/server.h"

// Keeps a delete until the server can take it. False if it is lost: the queue is full, and no flush
// will make up for that.
bool delete_queue_add(struct server *server, const struct keyset_entry *key, uint32_t holdoff_s);

// Submits the next deletes, and after the last of them the flush, if one is needed.
void delete_queue_replay(struct server *server);

// Whether every delete that the server misses is sent again, or made up for by a flush.
bool delete_queue_covers_all_writes(const struct server *server);

void delete_queue_free(struct server *server);
