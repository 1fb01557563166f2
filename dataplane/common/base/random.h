// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// SplitMix64: quick and repeatable from any seed. Not for secrets.

#pragma once

#include <stdint.h>

static inline uint64_t random_next(uint64_t *state) {
	uint64_t mixed = *state += 0x9e3779b97f4a7c15;
	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

static inline uint64_t random_below(uint64_t *state, uint64_t bound) {
	return (uint64_t)(((unsigned __int128)random_next(state) * bound) >> 64);
}
