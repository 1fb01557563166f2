// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Replays a server's spool through its delete queue, a part at a time. Of the clients that share
// the spool, one does that while the others wait. All of these do nothing for a server without a
// spool.

#pragma once

#include "libmemlane/transport/server.h"

// Call it in every pass while the server is active, before delete_queue_replay().
void spool_replay_advance(struct server *server);
// When that is next needed, whatever arrives. NEVER_MS if it is not.
uint64_t spool_replay_due_ms(const struct server *server);

// No client may replay while one of them has a lingering connection.
void spool_replay_begin_lingering(struct server *server);
void spool_replay_end_lingering(struct server *server);
