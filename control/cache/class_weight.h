// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How long each size class keeps an unread item in its main queue, compared with the other classes.

#pragma once

#include "cache/state.h"

// The weight of an average class.
#define WEIGHT_UNIT 256

// Durations in a pool's virtual time, which eviction.c explains: one pass over the main queue of an
// average class, and of this class.
#define AVERAGE_PASS_TIME (1ULL << 32)

static inline uint64_t class_pass_time(const struct size_class *size_class) {
	const gauge_t *weights = size_class->cache->weights.weights;
	return AVERAGE_PASS_TIME / WEIGHT_UNIT * gauge_get(&weights[size_class->slab->label.use]);
}

void class_weights_init(struct cache *cache);

// Eviction reports the bytes that it has examined, and now and then this updates the weights.
void class_weights_note_examined(struct cache *cache, uint64_t bytes);
