// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A place in a log that has several ordered lanes: MariaDB's replication domains, or the
// partitions of a Kafka topic.

#pragma once

#include "common/base/buffer.h"

#define POSITION_LANE_LIMIT 1024
#define POSITION_TEXT_BYTES (POSITION_LANE_LIMIT * 44)

enum source_kind {
	SOURCE_MARIADB,
	SOURCE_KAFKA,
};

// The place just after one commit.
struct mark {
	uint32_t lane;
	uint32_t origin; // a GTID's server id
	uint64_t sequence; // a GTID's sequence number, or the offset of a partition's next record
};

struct position {
	size_t count;
	struct mark marks[POSITION_LANE_LIMIT]; // by rising lane
};

// Copies only the lanes in use.
void position_copy(struct position *target, const struct position *source);
bool position_equal(const struct position *left, const struct position *right);

// NULL if the position has nothing of that lane.
const struct mark *position_find(const struct position *position, uint32_t lane);

// False if the mark's lane would be one too many.
bool position_advance(struct position *position, struct mark mark);
void position_forget(struct position *position, uint32_t lane);

// Whether `position` has come as far as `target` in every lane.
bool position_covers(const struct position *position, const struct position *target);

// "0-1-12,1-2-7" for MariaDB, and "0:120,1:55" for Kafka.
void position_format(const struct position *position, enum source_kind kind, struct buffer *text);
bool position_parse(struct position *position, enum source_kind kind, struct span text);
