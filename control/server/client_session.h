// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The cache's sessions as a connection sees them. Each run happens inside RCU's read side, a large
// value is sent from the store, and a connection can be handed to the next control plane.

#pragma once

#include "common/server/connection.h"
#include "server/suspended.h"

// Its service is the worker's struct server_thread.
extern const struct session_kind client_session_kind;

// Ends the connection in this process without closing its socket. NULL if memory was short, and it
// has been closed. A TLS connection is closed too, and gives a record without a descriptor.
struct suspended_connection *client_session_suspend(struct connection *connection);
// Closes the last run's connections that this run's TLS or passwords do not allow. False if a
// client of those does not replay its deletes.
bool client_sessions_readmit(const struct front_end *front, struct suspended_list *connections);
// Takes the descriptor over, and closes it if memory is short.
void client_session_resume(struct connection_set *set, struct suspended_connection *suspended);
