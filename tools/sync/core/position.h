// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How far a log has been read. A log is ordered only within each of its partitions, so a position
// has one entry for each. In MariaDB a partition is a replication domain, and a position is a GTID
// list. In Kafka a position is the offset of each partition of the topic.

#pragma once

#include "common/base/buffer.h"

#define POSITION_PARTITION_LIMIT 1024
// The longest GTID and its comma take 43 bytes.
#define POSITION_TEXT_BYTES (POSITION_PARTITION_LIMIT * 44)

enum source_kind {
	SOURCE_MARIADB,
	SOURCE_KAFKA,
};

// Names one MariaDB transaction, by its GTID, or one Kafka record.
struct commit_id {
	uint32_t partition; // the GTID's domain, or the record's partition
	uint32_t server_id; // 0 in Kafka
	uint64_t sequence; // the GTID's sequence number, or the record's offset plus 1
};

struct position {
	size_t count;
	struct commit_id last[POSITION_PARTITION_LIMIT]; // sorted by partition
};

// Copies only the entries in use, where an assignment would copy 16 KiB for each commit.
void position_copy(struct position *target, const struct position *source);

// NULL if the position has no entry for the partition.
const struct commit_id *position_find(const struct position *position, uint32_t partition);

// Makes the commit the last of its partition. False if there would be too many partitions.
bool position_set(struct position *position, struct commit_id commit);
void position_set_all(struct position *position, const struct position *commits);

// Removes the partitions in which `reader` has come at least as far as `position`.
void position_drop_reached(struct position *position, const struct position *reader);

// Whether `position` has come as far as `target` in every partition.
bool position_covers(const struct position *position, const struct position *target);

// "0-1-12,1-2-7" for MariaDB, and "0:120,1:55" for Kafka.
struct position_text {
	char text[POSITION_TEXT_BYTES];
};
struct position_text position_format(const struct position *position, enum source_kind kind);
bool position_parse(struct position *position, enum source_kind kind, struct span text);
