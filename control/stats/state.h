// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the files of this folder share.

#pragma once

#include "stats/evictions.h"
#include "stats/hot.h"
#include "stats/reports.h"
#include "stats/totals.h"

struct reports {
	struct cache *cache;
	struct server_facts facts;
	uint64_t started_ms;
	_Atomic size_t open_bytes; // the size of all open reports
	struct baseline baseline;
	pthread_mutex_t hot_lock; // also makes its holder the one consumer of samples
	struct hot_keys hot;
	struct evictions evictions;
};

// Where one step of a report works and writes.
struct report_turn {
	struct cache_worker *worker;
	const struct stat_sink *sink;
	struct buffer *lines;
};

// The first member of every kind of report.
struct report {
	struct reports *reports;
	size_t size_bytes;
	bool (*step)(struct report *report, const struct report_turn *turn);
	struct cache_cursor cursor;
};

// Makes a zeroed report of a kind that is `size_bytes` long.
int report_create(struct reports *reports, size_t size_bytes,
		  bool (*step)(struct report *report, const struct report_turn *turn),
		  struct report **report);

// A step of a walk ends after this many buckets, or about 16 keys. It counts as one request of its
// connection's turn, so it must not cost much more than one: other connections wait for the turn.
#define REPORT_STEP_BUCKETS 4

// Shows `visit` the values of the next few buckets, with the report as its context.
void report_walk(struct report *report, struct cache_worker *worker,
		 void (*visit)(void *report, const struct cache_sighting *sighting));

// The groups of `stats` that take one step.
void stats_general(struct reports *reports, const struct report_turn *turn);
void stats_udp(struct reports *reports, const struct report_turn *turn);
void stats_settings(struct reports *reports, const struct report_turn *turn);
void stats_items(struct reports *reports, const struct report_turn *turn);
void stats_slabs(struct reports *reports, const struct report_turn *turn);
void stats_pools(struct reports *reports, const struct report_turn *turn);
void stats_queues(struct reports *reports, const struct report_turn *turn);
void stats_ports(struct reports *reports, const struct report_turn *turn);
void stats_hot(struct reports *reports, const struct report_turn *turn);

// Those that walk the cache.
int report_open_sizes(struct reports *reports, struct report **report);
int report_open_audit(struct reports *reports, struct report **report);
