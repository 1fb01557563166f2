// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Making a new item and putting it in the place of the old.

#pragma once

#include "cache/entry.h"

struct draft {
	uint8_t shape; // SHAPE_PLACEHOLDER or SHAPE_GUARD; the other bits follow from the fields
	uint8_t state; // STATE_STALE, STATE_WON
	enum item_place place; // for a guard; a value's follows from its history
	bool may_use_reserve;
	uint32_t deadline_s;
	uint64_t flags;
	uint64_t serial; // 0 for a new one
	struct optional version;
	struct optional chosen_cas;
	// The value is these three, one after another.
	struct span before;
	const struct item *copied;
	struct span after;
};

// A draft of the same item, except that it gets a new CAS.
struct draft draft_like(const struct item *item);

size_t draft_value_bytes(const struct draft *draft);

// Replaces the entry's value or guard. False, with nothing changed, if memory is short.
bool entry_put(struct entry *entry, const struct draft *draft);
