// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The stats of the process, the sockets and the connections, under memcached's names. Any thread
// may print them.

#pragma once

#include "common/server/connection.h"
#include "common/server/stat_writer.h"

// The first rows of `stats`. `started_ms` is on the steady clock.
void front_stats_print_process(uint64_t started_ms, const struct stat_writer *writer);
void front_stats_print_general(const struct front_end *front, const struct stat_writer *writer);

void front_stats_print_settings(const struct front_end *front, const struct stat_writer *writer);

// `stats conns`.
void front_stats_print_listeners(const struct front_end *front, const struct stat_writer *writer);
void front_stats_print_connections(struct connection_set *set, const struct stat_writer *writer);
