// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The last step of every operation that stores a value: the limits, the pool's rules, the write.

#pragma once

#include "cache/draft.h"

// `keeps_deadline`: the draft has the old value's deadline, which the rules have passed already.
// A value that does not await a fill ends the key's lease, hold-off and tombstone.
struct cache_result entry_commit(struct entry *entry, const struct draft *draft,
				 bool keeps_deadline);

// Whether an operation must return this result as it is, to be run again.
static inline bool entry_will_retry(const struct entry *entry, struct cache_result result) {
	return result.status == CACHE_NO_MEMORY && !entry->last_try;
}
