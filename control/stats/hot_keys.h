// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats hot`: the keys that are most read, set or deleted, from the samples in the threads' lanes.
// Weights decay exponentially, so that recent traffic counts most.

#pragma once

#include "common/server/stat_writer.h"
#include "common/store/lane.h"
#include "stats/sketch.h"

#define HOT_HALF_LIFE_MS 5000
#define HOT_KEYS_SHOWN 100

// Of one kind of request. Zero it to start. The caller lets one thread use it at a time.
struct hot_keys {
	struct sketch sketch;
	struct key_sample samples[SKETCH_SLOTS]; // the latest of each key
	double weight; // of all the samples, as the sketch got them
	// All sampled requests and the time that they took, which decay alike, so their ratio is a
	// rate.
	double requests;
	double window_ms;
	uint64_t decayed_at_ms;
};

// Adds those of one kind among the samples that a lane held.
void hot_keys_add(struct hot_keys *hot, enum sample_kind kind, const struct key_sample *batch,
		  size_t count);
void hot_keys_decay(struct hot_keys *hot, uint64_t now_ms);
// `rate_name` is what the rates are called, as "gets_per_second".
void hot_keys_print(const struct hot_keys *hot, const char *rate_name,
		    const struct stat_writer *writer);
