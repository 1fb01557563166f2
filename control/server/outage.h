// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Outages of writes that the store's header cannot tell of: those while this control plane runs,
// and what clients did during its start. cache/startup.c judges the time before that.

#pragma once

#include "server/handover.h"
#include "server/server.h"

// Takes the connections that were handed over or are waiting to be accepted, and empties the cache
// if a delete may have been lost on the way. No worker has started.
int outage_end_restart(struct server *server, struct suspended_list *connections,
		       struct error *error);

// Empties the cache if writes have had no way in for too long. The worker is offline.
void outage_check(struct server *server, struct cache_worker *worker);
