// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the server says about itself: stats, dumps, the audit and the hot keys.

#pragma once

#include "cache/cache.h"
#include "common/base/buffer.h"
#include "stats/sink.h"

// What only the socket side knows. Any worker may call these.
struct server_facts {
	void (*general)(void *server, const struct stat_sink *sink); // threads, curr_connections...
	void (*settings)(void *server, const struct stat_sink *sink); // maxconns, tcpport...
	void (*connections)(void *server, const struct stat_sink *sink); // stats conns
	void *server;
};

struct reports;

// Made before the cache, which needs reports_note_eviction() as its on_eviction.
struct reports *reports_create(void);
void reports_note_eviction(void *reports, struct span key);
// Call it once before any session runs. Counting starts from here.
void reports_start(struct reports *reports, struct cache *cache, const struct server_facts *facts);
void reports_destroy(struct reports *reports);

// Collects key samples. The thread that calls cache_tick() calls this as often.
void reports_tick(struct reports *reports);

// `stats reset`.
void reports_reset(struct reports *reports, struct cache_worker *worker);

// A report in progress. Those that walk the cache take many steps, so that they stall nobody.
struct report;

// `stats` with its arguments: none, settings, items, slabs, sizes, conns, pools, udp, queues,
// ports, audit, hot. -ENOENT for any other, or -ENOMEM.
int report_open_stats(struct reports *reports, struct span arguments, struct report **report);
// `stats cachedump CLASS LIMIT` and `lru_crawler metadump|mgdump all|hash|CLASS,...`, given the
// words after those. -EINVAL for bad arguments, or -ENOMEM.
int report_open_cachedump(struct reports *reports, struct span arguments, struct report **report);
int report_open_metadump(struct reports *reports, struct span arguments, struct report **report);
int report_open_mgdump(struct reports *reports, struct span arguments, struct report **report);

// Does a bounded piece of work as an online worker, and returns true when the report is complete.
// Statistics go to `sink` and a dump's lines to `lines`. The caller adds the last line.
bool report_step(struct report *report, struct cache_worker *worker, const struct stat_sink *sink,
		 struct buffer *lines);
// What ends the report in the text protocol, without CRLF.
const char *report_last_line(const struct report *report);
void report_close(struct report *report);
