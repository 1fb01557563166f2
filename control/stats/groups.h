// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats`, and those of its groups that are answered at once, with no walk over the keys.
//
// Where a new stat goes, so that both `stats` and /metrics have it:
// - a count of events: a row of the counter tables, which common/store/counters.h gathers;
// - a figure of the cache: a row in print_cache() of groups.c;
// - a figure of the sockets or the threads: a row in common/server/front_stats.c;
// - a figure of each pool: a row in pool_stats_of() of groups.c;
// - a figure of each queue or port: a row in next_queue() or next_port() of dataplane_stats.c.

#pragma once

#include "stats/dataplane_stats.h"
#include "stats/samples.h"
#include "stats/sizing.h"
#include "stats/totals.h"

// The stats that only control/server knows, which this folder may not include. Any thread may call
// these.
struct server_stats_hooks {
	void (*general)(void *server,
			const struct stat_writer *writer); // threads, curr_connections...
	void (*settings)(void *server, const struct stat_writer *writer); // maxconns, tcpport...
	void (*connections)(void *server, const struct stat_writer *writer); // stats conns
	void *server;
};

// What the groups are printed from.
struct stats_source {
	// These do not change once a session runs.
	struct cache *cache;
	struct server_stats_hooks server;
	uint64_t started_ms; // on the steady clock

	struct baseline baseline;
	struct sizing *sizing;
	struct samples samples;
	struct detail detail;
	struct watch watch;
};

struct dataplane_view stats_source_dataplane(const struct stats_source *source);

typedef void stats_printer(struct stats_source *source, struct cache_worker *worker,
			   const struct stat_writer *writer);

// The printer of `stats NAME`, or of plain `stats` for an empty name. NULL if there is none.
stats_printer *stats_find_group(struct span name);

#define POOL_STAT_LIMIT 16 // more than the table has rows

struct pool_stats {
	const char *name;
	struct stat_row rows[POOL_STAT_LIMIT]; // they end at one with no name
};

// Every pool has the same rows, in the same order.
struct pool_stats pool_stats_of(struct stats_source *source, const struct totals *totals,
				unsigned pool);
