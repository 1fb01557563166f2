// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Chooses the requests whose keys a thread puts in its lane. It takes one at random from each block
// of `weight` requests, so a sum of weights is a fair estimate of any part of the traffic, even of
// traffic that repeats. The weight follows the load: a quiet thread samples every request, and a
// busy one takes no more samples than a quiet one could.

#pragma once

#include "common/base/random.h"
#include "common/store/lane.h"

// The control plane empties the lanes this often, and a sampler aims at this many samples
// meanwhile.
#define SAMPLE_WINDOW_MS 20
#define SAMPLES_PER_WINDOW 24
#define SAMPLE_WEIGHT_LIMIT (1U << 20)
// A burst can outrun that aim. So once the ring is half full, the weight doubles with each further
// step of this size, and the ring all but never fills.
#define SAMPLE_BACKOFF_STEP_BYTES (SAMPLE_RING_BYTES / 32)

struct sampler {
	uint32_t countdown; // requests until the next sample
	uint32_t block_rest; // the requests of its block that come after that sample
	uint32_t weight; // of that sample
	uint32_t usual_weight; // while the ring has room
	uint64_t window_requests; // the sum of this window's weights
	uint64_t random_state;
};

static inline void sampler_start_block(struct sampler *sampler, size_t ring_used_bytes) {
	size_t excess_bytes = MIN(ring_used_bytes, SAMPLE_RING_BYTES) -
			      MIN(ring_used_bytes, SAMPLE_RING_BYTES / 2);
	uint64_t weight = (uint64_t)sampler->usual_weight
			  << (excess_bytes / SAMPLE_BACKOFF_STEP_BYTES);
	sampler->weight = (uint32_t)MIN(weight, SAMPLE_WEIGHT_LIMIT);
	uint32_t chosen = 1 + (uint32_t)random_below(&sampler->random_state, sampler->weight);
	sampler->countdown = sampler->block_rest + chosen;
	sampler->block_rest = sampler->weight - chosen;
}

// Call it when `countdown` has come to 0. The sample's weight is filled in.
static inline void sampler_take(struct sampler *sampler, struct lane *lane,
				struct key_sample *sample) {
	sample->weight = sampler->weight;
	sampler->window_requests += sampler->weight;
	lane_push_sample(lane, sample);
	sampler_start_block(sampler, lane_sample_bytes(lane));
}

// Sets the weight by the window that has ended. The block under way is given up, or a lone request
// long after a burst could be counted with the burst's weight.
static inline void sampler_start_window(struct sampler *sampler, const struct lane *lane,
					uint64_t elapsed_ms) {
	uint64_t weight =
		sampler->window_requests * SAMPLE_WINDOW_MS / elapsed_ms / SAMPLES_PER_WINDOW;
	sampler->usual_weight = (uint32_t)MIN(weight + 1, SAMPLE_WEIGHT_LIMIT);
	sampler->window_requests = 0;
	sampler->block_rest = 0;
	sampler_start_block(sampler, lane_sample_bytes(lane));
}
