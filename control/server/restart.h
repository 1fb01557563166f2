// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Collecting the clients that waited through a restart, and judging whether a delete was lost.
//
// A stock memcached client does not repeat a delete that failed. If one gave up while no control
// plane was serving, the cache may hold a value that the application thinks is gone, and with
// --cold-after=auto it is then emptied. cache_open() judges what the store's header can tell, such
// as a crash. This file judges what only the sockets can tell.

#pragma once

#include "server/server.h"
#include "server/suspended.h"

// Lists the connections that the last run saved. With --cold-after=auto, accepts those in the
// listen queues too, and empties the cache if need be. No worker has started.
int restart_collect_clients(struct server *server, struct suspended_list *connections,
			    struct error *error);
