// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The position file, from which a restart goes on: how far each server has come in the log, and
// when each table was last scanned. docs/invalidation.md defines its format, which every later
// release must be able to open.

#pragma once

#include "sync/delivery/queues.h"

// The last complete scan of one rule's table.
struct scan_record {
	uint64_t started_s; // Unix time; 0 if there has been none
	uint64_t epoch; // the queues' scan_epoch when it started
};

struct checkpoint {
	struct queues *queues;
	const char *path;
	int lock_descriptor;
	char *written; // the file's present text
	uint64_t saved_step; // the `step` of its `resume`
	struct scan_record scans[RULE_LIMIT]; // the scan's thread writes them, under the lock
};

// Locks the file against other daemons, and sets the queues' positions from it. Returns 1, or 0
// if there is no file yet. Close it also after a failure.
int checkpoint_open(struct checkpoint *checkpoint, struct queues *queues, struct error *error);
void checkpoint_close(struct checkpoint *checkpoint);

// Replaces the file atomically if anything has changed, and then sets the queues' `saved`.
int checkpoint_save(struct checkpoint *checkpoint, struct error *error);
