// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A heavy-hitter sketch: it keeps the most frequent names of an endless stream in fixed memory.
//
// A name hashes to a set of a few slots, and a new name replaces the one of least weight in its
// set, so a frequent name stays whatever else passes. A weight covers only the time since the name
// took its slot: it can be too low, but never too high. The sketch keeps only hashes. Its owner
// keeps the names, and whatever it counts for each, in an array with the same indexes as the slots.

#pragma once

#include "common/base/span.h"

#define SKETCH_SLOTS 512

struct sketch_slot {
	uint64_t hash; // 0 while empty
	double weight;
};

// Zero it to start.
struct sketch {
	struct sketch_slot slots[SKETCH_SLOTS];
};

struct sketch_position {
	size_t slot;
	bool is_new; // the slot was empty or another name's
};

struct sketch_position sketch_add(struct sketch *sketch, struct span name, double weight);

// The name's weight, or 0 if it has no slot.
double sketch_weight(const struct sketch *sketch, struct span name);

// Multiplies every weight by `factor`, and empties the slots that fall below `least`.
void sketch_decay(struct sketch *sketch, double factor, double least);

struct ranked_slot {
	size_t slot;
	double score;
};

// Puts the highest score first.
void sketch_sort(struct ranked_slot ranking[SKETCH_SLOTS]);
