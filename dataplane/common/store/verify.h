// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Checks a store for damage, for fsck and for a control plane that adopts it. It first checks the
// header and the tables, and then walks the index and checks every item that it leads to. Recovery
// frees each chunk that the walk did not reach (invariant 4). Nobody may write meanwhile.

#pragma once

#include "common/base/buffer.h"
#include "common/store/index.h"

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
	X(split_leftover, false, "old slots of an unfinished bucket split")                       \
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

struct verification {
	const struct store *store;
	struct verify_report report;
	_Atomic uint64_t *reached; // a bit for each cache line in which a reachable chunk starts
	struct buffer leftovers; // pointers to the slots of the findings that are not damage
};

// Checks a store on several threads and changes nothing. -EUCLEAN if the header or the index's
// directory is beyond use; other damage is in the report. End with verify_free() in any case.
int verify_run(struct verification *verification, const struct store *store, unsigned thread_count,
	       struct error *error);
void verify_free(struct verification *verification);

// verify_run() on one thread, for a caller that wants only the report.
int verify_check(const struct store *store, struct verify_report *report, struct error *error);

// The number of findings that are damage.
uint64_t verify_damage(const struct verify_report *report);

static inline bool verify_reached(const struct verification *verification, const void *chunk) {
	uint32_t line = store_line_of(verification->store, chunk);
	return atomic_load_explicit(&verification->reached[line / 64], memory_order_relaxed) >>
		       line % 64 &
	       1;
}

static inline uint32_t index_segment_count(const struct store *store) {
	return (uint32_t)howmany(index_bucket_count(store) * sizeof(struct bucket),
				 store_page_bytes(store));
}
