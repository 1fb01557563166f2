// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the stages of `memlane copy` share: its options, its two sides, its counts, and the pace at
// which it goes through a list of keys. docs/migration.md says why the copy is right.

#pragma once

#include "cli/copy/key_list.h"

#define BATCH_LIMIT 256

// X(field, whether any makes the copy incomplete, its line in the summary)
// clang-format off
#define COPY_COUNTS(X) \
	X(copied, false, "copied") \
	X(in_place, false, "skipped: their server stays the same") \
	X(present, false, "skipped: the target has a value") \
	X(written, false, "skipped: written, deleted or held off at the target meanwhile") \
	X(gone, false, "skipped: gone from the source, or marked stale there") \
	X(expiring, false, "skipped: about to expire") \
	X(stray, false, "skipped: old copies on a source server that does not own them") \
	X(outdated, false, "removed from the target: changed or gone at the source since") \
	X(pruned, false, "removed from the target: older values, where the source's differ") \
	X(foreign, false, "left on the target: no copies, and the source lacks them") \
	X(undone, false, "removed from the target: they could be stale") \
	X(too_large, true, "refused: over the target's --max-item-size") \
	X(no_memory, true, "refused: the target is full") \
	X(rejected, true, "refused: another error of a server") \
	X(leased, true, "refused: another client kept the key's lease") \
	X(long_key, true, "refused: a key with a space, line feed or NUL is over 186 bytes") \
	X(evicted, true, "evicted by the target meanwhile; it needs more memory") \
	X(doubtful, true, "left on the target: no copies, and may be stale; see --prune")
// clang-format on

struct copy_counts {
#define COUNT_FIELD(field, ...) uint64_t field;
	COPY_COUNTS(COUNT_FIELD)
};

struct job {
	// The options.
	struct side_options from, to;
	const char *cluster_path;
	uint64_t keys_per_s, bytes_per_s; // 0 for no limit
	bool prune, allow_stale;

	struct side source, target;
	// By --prune or the clusters' modes: a value of the target is stale unless the source has
	// it.
	bool source_is_right;
	struct copy_counts counts;
	struct key_list copied; // by this run
	struct error rejection; // the first of counts.rejected
	uint64_t due_ns; // when the limits allow the next batch
};

// Entries whose requests are sent together.
struct batch {
	size_t count;
	struct entry entries[BATCH_LIMIT];
};

typedef int batch_step(struct job *job, const struct batch *batch, void *context,
		       struct error *error);

// Runs `step` on the whole list, within the limits. Progress is shown unless `stage` is NULL.
int job_run_batches(struct job *job, struct key_list *list, const char *stage, batch_step *step,
		    void *context, struct error *error);

void sleep_ms(uint64_t duration_ms);
