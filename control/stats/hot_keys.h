// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats hot`: the most read keys, from the samples that every reading thread puts in its lane.
// Weights decay exponentially, so that recent traffic counts most.

#pragma once

#include "common/server/stat_writer.h"
#include "common/store/lane.h"
#include "stats/sketch.h"

#define HOT_HALF_LIFE_MS 5000
#define HOT_KEYS_SHOWN 100

// Zero it to start. The caller lets one thread use it at a time.
struct hot_keys {
	struct sketch sketch;
	struct key_sample samples[SKETCH_SLOTS];
	// All sampled gets and the time that they took, which decay alike, so their ratio is a
	// rate.
	double gets;
	double window_ms;
	double attributed_gets; // the part of `gets` that was added to some key
	uint64_t decayed_at_ms;
};

// Empties the lane's ring of samples.
void hot_keys_collect(struct hot_keys *hot, struct lane *lane);
void hot_keys_decay(struct hot_keys *hot, uint64_t now_ms);
void hot_keys_print(const struct hot_keys *hot, const struct stat_writer *writer);
