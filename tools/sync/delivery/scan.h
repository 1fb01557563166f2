// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A bootstrap scans a whole table into the caches while the log is being followed. It goes through
// the primary key in chunks, one short query each, so it holds no snapshot and no lock. The source
// makes the queries, and this module sizes and paces them.

#pragma once

#include "sync/delivery/queues.h"

struct scan;

// Passes the table's next rows, at most `limit`, to scan_add_row().
typedef int scan_chunk_reader(void *context, struct scan *scan, uint64_t limit,
			      struct error *error);

// Returns once every server that is up has had the rows. -ECANCELED if the daemon stops first.
int scan_table(struct queues *queues, const struct rule *rule, uint64_t expected_rows,
	       scan_chunk_reader *read_chunk, void *context, struct error *error);

// `row` is as rule_apply() takes it.
int scan_add_row(struct scan *scan, const struct span *row, struct error *error);
