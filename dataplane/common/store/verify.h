// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Checks a store for damage, for fsck and for a control plane that adopts it. It first checks the
// header and the tables, and then walks the index and checks every item that it leads to. Recovery
// frees each chunk that the walk did not reach (invariant 4). Nobody may write to a bucket
// before it has been checked.

#pragma once

#include "common/base/buffer.h"
#include "common/store/index.h"

#include <pthread.h>

#define VERIFY_PREFETCH_BUCKETS 4

// X(name, is_damage, help). A finding that is not damage was left by a write that a kill cut
// short, and recovery clears it.
#define VERIFY_FINDINGS(X)                                                                        \
	X(bad_overflow, true, "overflow links that lead outside the index or into another chain") \
	X(bad_offset, true, "slots that point at no chunk, or at one that is already in use")     \
	X(bad_item, true, "items whose header does not fit their chunk")                          \
	X(bad_key, true, "items whose key does not belong to their slot")                         \
	X(bad_chain, true, "large items with a broken chain of chunks")                           \
	X(bad_serial, true, "items with a serial that was never given out")                       \
	X(duplicate_key, true, "keys that are in the index twice")                                \
	X(split_leftover, false, "copies from an unfinished split or merge of buckets")           \
	X(guard_leftover, false, "guards of an unfinished set or delete")

#define FINDING_ENUMERATOR(name, is_damage, help) FINDING_##name,
enum verify_finding {
	VERIFY_FINDINGS(FINDING_ENUMERATOR) FINDING_COUNT
};

struct verify_report {
	uint64_t items; // values and guards, dead ones included
	uint64_t item_bytes;
	uint64_t findings[FINDING_COUNT];
};

// A bit for each cache line of the store. No two chunks start in the same line.
struct line_set {
	_Atomic uint64_t *words;
};

// `words` is NULL if memory is short. The caller frees it.
struct line_set line_set_create(const struct store *store);

static inline bool line_set_has(struct line_set set, uint32_t line) {
	return atomic_load_explicit(&set.words[line / 64], memory_order_relaxed) >> line % 64 & 1;
}

// False if the line was in the set already.
static inline bool line_set_add(struct line_set set, uint32_t line) {
	uint64_t bit = 1ULL << line % 64;
	return !(atomic_fetch_or_explicit(&set.words[line / 64], bit, memory_order_relaxed) & bit);
}

struct verification {
	const struct store *store;
	uint32_t bucket_count;
	struct line_set reached; // the buckets that have been checked, and the chunks they lead to
	pthread_mutex_t lock; // its holder writes what follows
	struct verify_report report;
	struct buffer leftovers; // pointers to the slots of the findings that are not damage
};

// Checks the header and the tables. -EUCLEAN if they are beyond use. End with verify_free() in any
// case.
int verify_start(struct verification *verification, const struct store *store, struct error *error);
void verify_free(struct verification *verification);

// Checks one bucket with its chain, unless that has been done. False if it added to the report's
// findings. It does not count the items.
bool verify_bucket(struct verification *verification, uint32_t position);
// Call it a few buckets ahead of a walk in order.
void verify_prefetch(const struct verification *verification, uint32_t position);

// verify_start(), and then every bucket on several threads. It changes nothing in the store.
int verify_run(struct verification *verification, const struct store *store, unsigned thread_count,
	       struct error *error);

// verify_run() on one thread, for a caller that wants only the report.
int verify_check(const struct store *store, struct verify_report *report, struct error *error);

// Whether the header of a chunk on a page of items makes sense there.
bool verify_item_fits(const struct store *store, const struct item *item);

// The number of findings that are damage.
uint64_t verify_damage(const struct verify_report *report);

static inline bool verify_reached(const struct verification *verification, const void *chunk) {
	return line_set_has(verification->reached, store_line_of(verification->store, chunk));
}
