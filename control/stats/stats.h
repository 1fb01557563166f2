// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// This folder's interface to the protocols and the server: the state behind all statistics, and
// the reports that answer `stats` and the key dumps.

#pragma once

#include "stats/groups.h"

struct stats;

// Call it before cache_open(), which needs stats_note_evicted() as its on_eviction. NULL if
// memory is short.
struct stats *stats_create(void);
void stats_note_evicted(void *context, struct cache_worker *worker, const struct item *item,
			bool was_fetched);
// Call it once before any session runs. Counting starts from here.
void stats_start(struct stats *stats, struct cache *cache, const struct server_stats_hooks *hooks);
void stats_destroy(struct stats *stats);
struct stats_source *stats_source(struct stats *stats);

// Collects key samples. The thread that calls cache_tick() calls this as often.
void stats_tick(struct stats *stats);

// `stats reset`.
void stats_reset(struct stats *stats, struct cache_worker *worker);
// Lanes count by a pool's number. So once pools have other numbers, their counts start again.
void stats_reset_pools(struct stats *stats);

// -D. Call it before any session runs.
void stats_start_detail(struct stats *stats, char delimiter);
// `stats detail on` and `stats detail off`. False for any other word.
bool stats_switch_detail(struct stats *stats, struct span word);
// `stats detail dump`, with its END.
void stats_dump_detail(struct stats *stats, struct buffer *lines);

// The reply to one command, in progress. One that walks all keys takes many steps, so that the
// worker can serve its other connections in between.
struct report;

// `stats`, given the words after it. -ENOENT if they name no group, or -ENOMEM.
int report_open_stats(struct stats *stats, struct span arguments, struct report **report);
// `stats cachedump CLASS LIMIT` and `lru_crawler metadump|mgdump all|hash|CLASS,...`, given the
// words after those. -EINVAL for bad arguments, or -ENOMEM.
int report_open_cachedump(struct stats *stats, struct span arguments, struct report **report);
int report_open_metadump(struct stats *stats, struct span arguments, struct report **report);
int report_open_mgdump(struct stats *stats, struct span arguments, struct report **report);

// Does a bounded piece of work as an online worker, and returns true when the report is complete.
// Statistics go to `writer` and a dump's lines to `lines`. The caller adds the last line.
bool report_step(struct report *report, struct cache_worker *worker,
		 const struct stat_writer *writer, struct buffer *lines);
// What ends the report in the text protocol, without CRLF.
const char *report_last_line(const struct report *report);
void report_close(struct report *report);
