// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The deletes that one server has missed, in a file, so that they outlast the process. Any number
// of clients, in any number of processes, may have one spool open. docs/cluster.md gives the
// layout.
//
// Records are added at `tail` and acknowledged at `head`. Both are in a header that every client
// maps, so that asking whether a server may be read takes no system call. Two locks on the file's
// first two bytes guard it. They belong to the open file, so the kernel frees a dead client's:
//
//   - the header's lock is held, briefly, to change the header or add a record;
//   - the replay lock is held by the one client that is sending the records. It comes first.
//     It saves work and no more: if its holder stops, another client may replay without it.

#pragma once

#include "common/net/host_port.h"

#include <stdatomic.h>

#define BOOT_ID_BYTES 36

// Writer: the holder of the header's lock.
struct spool_header {
	char magic[8];
	uint32_t version;
	// The server needs a flush while these differ. Counting, unlike a flag, does not lose a
	// request that is made while a flush is under way.
	_Atomic uint32_t flushes_wanted, flushes_done;
	// Of the boot that has written records which may not be on the disk; else all zero.
	char boot_id[BOOT_ID_BYTES];
	_Atomic uint64_t head, tail; // in bytes, from the end of the header
	// How often the records have been dropped, after which their offsets are used again.
	_Atomic uint32_t generation;
	// Connections that went silent with writes, and that no client has seen end. Writer: any
	// client, without the lock.
	_Atomic uint32_t lingering_count;
};

// A delete that a server has missed. With a version it leaves a tombstone, for `ttl_s`.
struct missed_delete {
	struct span key;
	uint64_t version;
	uint32_t ttl_s, holdoff_s;
};

struct spool {
	int descriptor;
	struct spool_header *header; // NULL while it is closed
};

// Makes the file if there is none. End with spool_close(), also after a failure.
int spool_open(struct spool *spool, const char *directory, const union socket_address *server,
	       struct error *error);
void spool_close(struct spool *spool);

// These loads pair with the stores in spool.c, which come before any client is told of a delete.
static inline bool spool_needs_flush(const struct spool *spool) {
	return spool->header->flushes_wanted != spool->header->flushes_done;
}

static inline bool spool_is_empty(const struct spool *spool) {
	return spool->header->tail == 0 && !spool_needs_flush(spool);
}

static inline uint64_t spool_length_bytes(const struct spool *spool) {
	uint64_t head = spool->header->head, tail = spool->header->tail;
	return tail - MIN(head, tail);
}

// Has the server emptied before it is next read. That covers every record, so they are dropped.
void spool_require_flush(struct spool *spool);

// If the record would take the file past `limit_bytes`, or cannot be written, this requires a flush
// instead and returns false.
bool spool_add(struct spool *spool, const struct missed_delete *missed, uint64_t limit_bytes);

// Takes the replay lock. False if another client has it, or forbids replays.
bool spool_begin_replay(struct spool *spool);
// Keeps every client from beginning a replay. False if one is under way.
bool spool_forbid_replays(struct spool *spool);
// Undoes either.
void spool_unlock_replay(struct spool *spool);

// A part of the spool that is being replayed: a flush, or else some records.
struct spool_part {
	bool is_flush;
	uint32_t flushes_wanted; // as it was read
	uint64_t generation, end;
};

typedef void spool_visitor(void *context, const struct missed_delete *missed);

// The first visits the records of the next part, if it has any. The second drops that part once the
// server has acknowledged it, unless another client has done so.
struct spool_part spool_read(struct spool *spool, spool_visitor *visit, void *context);
void spool_acknowledge(struct spool *spool, struct spool_part part);
