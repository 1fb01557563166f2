// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a check of the source's settings, grants and tables has found. --check-config prints it,
// and the running daemon checks again every check-period.

#pragma once

#include "common/base/buffer.h"
#include "sync/core/loss.h"
#include "sync/core/position.h"

enum finding_kind {
	FINDING_ADVICE, // the daemon works, but would work better
	FINDING_FAULT, // the log shows each change that this makes unusable
	FINDING_HIDES, // keys can go stale with no trace in the log
};

// For each rule and for ALL_KEYS: one of the first two, or else a hash of whatever must stay the
// same if the log is to have shown every change since the last check.
enum table_state {
	TABLE_UNCHECKED,
	TABLE_HIDDEN,
	TABLE_SOUND, // the hash for a source whose log shows changes of definition too
};
struct table_states {
	uint64_t of[RULE_LIMIT + 1];
};

struct findings {
	struct buffer lines; // each names a problem and how to mend it, and ends in NUL
	size_t fault_count; // of the lines that are more than advice
	struct loss hidden;
	struct table_states tables;
	uint64_t stuck_partitions;
	uint64_t retained_wal_bytes;
	bool is_near_log_limit; // past which the database drops what the daemon has yet to confirm
	struct position end; // of the log, once the tables were checked; empty if not known
};

// End it with findings_free().
struct findings findings_make(void);
void findings_free(struct findings *findings);

// `rule_index` may be ALL_KEYS.
PRINTF_LIKE(4)
void findings_add(struct findings *findings, enum finding_kind kind, size_t rule_index,
		  const char *format, ...);

// Logs each line.
void findings_log(const struct findings *findings);
