// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/sketch.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SET_SLOTS 16

// The top bit is set because a hash of 0 means an empty slot.
static uint64_t hash_of(struct span name) {
	return XXH3_64bits(name.data, name.length) | 1ULL << 63;
}

// The slot that has this hash, or else the lightest of its set.
static size_t slot_for(const struct sketch *sketch, uint64_t hash) {
	size_t first = hash % (SKETCH_SLOTS / SET_SLOTS) * SET_SLOTS;
	size_t lightest = first;
	for (size_t i = first; i < first + SET_SLOTS; i++) {
		if (sketch->slots[i].hash == hash)
			return i;
		if (sketch->slots[i].weight < sketch->slots[lightest].weight)
			lightest = i;
	}
	return lightest;
}

struct sketch_position sketch_add(struct sketch *sketch, struct span name, double weight) {
	uint64_t hash = hash_of(name);
	struct sketch_position position = {.slot = slot_for(sketch, hash)};
	struct sketch_slot *slot = &sketch->slots[position.slot];
	position.is_new = slot->hash != hash;
	*slot = (struct sketch_slot){hash, position.is_new ? weight : slot->weight + weight};
	return position;
}

double sketch_weight(const struct sketch *sketch, struct span name) {
	uint64_t hash = hash_of(name);
	const struct sketch_slot *slot = &sketch->slots[slot_for(sketch, hash)];
	return slot->hash == hash ? slot->weight : 0;
}

void sketch_decay(struct sketch *sketch, double factor, double least) {
	for (size_t i = 0; i < SKETCH_SLOTS; i++) {
		sketch->slots[i].weight *= factor;
		if (sketch->slots[i].weight < least)
			sketch->slots[i] = (struct sketch_slot){0};
	}
}

static int by_score(const void *left, const void *right) {
	const struct ranked_slot *first = left, *second = right;
	return (first->score < second->score) - (first->score > second->score);
}

void sketch_sort(struct ranked_slot ranking[SKETCH_SLOTS]) {
	qsort(ranking, SKETCH_SLOTS, sizeof(ranking[0]), by_score);
}
