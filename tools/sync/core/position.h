// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How far a log has been read. A log is ordered only within each of its partitions, so a position
// has an entry for each:
//
//   source       an entry is                                  as text
//   MariaDB      the last GTID of a replication domain        0-1-12,7-2-3
//   MySQL        an interval of a GTID set                    UUID:1-12,UUID:TAG:5-5
//   PostgreSQL   the LSN up to which all has been read        16/B374D848
//   Kafka        the next offset of a partition               0:120,1:55

#pragma once

#include "common/base/buffer.h"

#define POSITION_ENTRY_LIMIT 1024
// The longest entry is MySQL's. With its comma it takes 110 bytes.
#define POSITION_TEXT_BYTES (POSITION_ENTRY_LIMIT * 111)

enum source_kind {
	SOURCE_MARIADB,
	SOURCE_MYSQL,
	SOURCE_POSTGRESQL,
	SOURCE_KAFKA,
	SOURCE_KINDS,
};

// What MySQL numbers its transactions under: a server's UUID, and a tag that zeros pad.
struct gtid_origin {
	uint8_t uuid[16];
	char tag[32];
};

// Names one transaction or Kafka record. As an entry of a position, it also stands for those
// before it: back to `first` in MySQL, whose GTID sets can have gaps, and otherwise all.
struct commit_id {
	uint32_t partition; // MariaDB's domain, or Kafka's partition
	uint32_t server_id; // only MariaDB has it
	uint64_t sequence; // the GTID's number, or else the LSN or the offset, plus 1
	uint64_t first; // only MySQL has these two
	struct gtid_origin origin;
};

struct position {
	size_t count;
	struct commit_id last[POSITION_ENTRY_LIMIT]; // sorted
};

// Copies only the entries in use, where an assignment would copy 72 KiB for each commit.
void position_copy(struct position *target, const struct position *source);

// The entry for a partition of MariaDB or Kafka, or NULL.
const struct commit_id *position_find(const struct position *position, uint32_t partition);

// Makes the commit the last of its partition, or adds it to MySQL's set. False if there would be
// too many entries.
bool position_set(struct position *position, struct commit_id commit);
void position_set_all(struct position *position, const struct position *commits);

// Whether the position is at the commit or past it.
bool position_has(const struct position *position, const struct commit_id *commit);

// Removes the entries that `reader` has reached.
void position_drop_reached(struct position *position, const struct position *reader);

// Whether `position` has come as far as `target` in every partition.
bool position_covers(const struct position *position, const struct position *target);

// These two are in position_text.c.
struct position_text {
	char text[POSITION_TEXT_BYTES];
};
struct position_text position_format(const struct position *position, enum source_kind kind);
bool position_parse(struct position *position, enum source_kind kind, struct span text);

// The same position can occur in another log, such as one that was reset. So a source saves these
// numbers with it, by which it can tell that the log is still the one that it read. Each source
// names them in an enum of its own. All are 0 if it has none yet.
struct log_mark {
	uint64_t numbers[6];
};

// All that a source needs in order to go on reading.
struct log_place {
	struct position position; // every change up to here is queued
	// If `rereads`, reading must go on from this earlier position, to learn the changes of
	// transactions that were prepared after it and are not yet committed.
	bool rereads;
	struct position earlier;
	struct log_mark mark;
};

void log_place_copy(struct log_place *target, const struct log_place *source);

static inline const struct position *log_place_resume(const struct log_place *place) {
	return place->rereads ? &place->earlier : &place->position;
}
