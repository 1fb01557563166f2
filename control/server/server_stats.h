// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The stats of the sockets and the threads, under memcached's names where it has them: their rows
// of `stats`, /metrics and `stats settings`, and all of `stats conns`.

#pragma once

#include "server/server.h"

// Starts all statistics, with these among them.
void server_stats_start(struct server *server);
