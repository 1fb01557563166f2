// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The position file: how far each server has come, and when each table was last scanned.
// docs/invalidation.md defines its format, which every later release must be able to open.

#pragma once

#include "sync/delivery/dispatch.h"

#define LEDGER_FORMAT 1

// The scanner writes these, under the dispatcher's lock.
struct scan_record {
	uint64_t started_s; // Unix time of the last scan that finished; 0 for none
	uint64_t epoch; // the dispatcher's scan_epoch when it started
};

struct ledger {
	struct dispatcher *dispatcher;
	int lock_descriptor;
	char *written; // the file's present text
	struct scan_record scans[RULE_LIMIT];
};

// Keeps other daemons off the file. End it with ledger_close(), also after a failure.
int ledger_open(struct ledger *ledger, struct dispatcher *dispatcher, struct error *error);
void ledger_close(struct ledger *ledger);

// Sets the dispatcher's positions from the file. -ENOENT if there is none yet.
int ledger_load(struct ledger *ledger, struct error *error);

// Puts every server at the position, with nothing behind it.
void ledger_begin_at(struct ledger *ledger, const struct position *position);

// Replaces the file atomically if anything has changed, and then sets the dispatcher's `saved`.
int ledger_save(struct ledger *ledger, struct error *error);
