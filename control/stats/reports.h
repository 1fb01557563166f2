// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// This folder's interface to the protocols and the server: the state behind all statistics, and
// the reports that answer `stats` and the key dumps.

#pragma once

#include "stats/groups.h"

struct reports;

// Call it before cache_open(), which needs reports_note_eviction() as its on_eviction. NULL if
// memory is short.
struct reports *reports_create(void);
void reports_note_eviction(void *reports, struct span key);
// Call it once before any session runs. Counting starts from here.
void reports_start(struct reports *reports, struct cache *cache, const struct server_facts *facts);
void reports_destroy(struct reports *reports);
struct stats_source *reports_source(struct reports *reports);

// Collects key samples. The thread that calls cache_tick() calls this as often.
void reports_tick(struct reports *reports);

// `stats reset`.
void reports_reset(struct reports *reports, struct cache_worker *worker);

// The reply to one command, in progress. One that walks all keys takes many steps, so that the
// worker can serve its other connections in between.
struct report;

// `stats`, given the words after it. -ENOENT if they name no group, or -ENOMEM.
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
