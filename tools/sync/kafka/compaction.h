// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Compaction removes records and leaves the offsets around them valid, so the consumer reports
// nothing. These checks tell when it may have removed a change that the daemon never read.

#pragma once

#include "sync/kafka/consumer.h"

// One for each connection.
struct compaction {
	const struct consumer *consumer;
	bool knows_life;
	uint64_t tombstone_life_ms;
	// Where the partitions ended at a certain time. A reader that has passed that has every
	// record from before it.
	struct position ends;
	uint64_t ends_s;
	bool has_reported_gap;
};

// `ends` is where the partitions end now.
void compaction_init(struct compaction *compaction, const struct consumer *consumer,
		     const struct position *ends);

// A tombstone goes after delete.retention.ms, so a reader that falls behind by that long may never
// see it. `caught_up_s` is a Unix time before which every record has been read, or 0. This moves it
// on, or notes a loss and starts it again. Call it every `period_s`.
void compaction_check_age(struct compaction *compaction, const struct position *read,
			  uint64_t period_s, uint64_t *caught_up_s, struct loss *loss);

// For a gap in the offsets of Debezium's records. Of a row's records, compaction keeps only the
// last. The earlier ones may have named other keys, and the last may be a tombstone, which names
// none.
void compaction_check_gap(struct compaction *compaction, uint32_t partition, struct loss *loss);
