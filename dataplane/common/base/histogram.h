// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A histogram of durations, with a bucket for each power of two of microseconds.

#pragma once

#include "common/base/macros.h"

#include <stdatomic.h>
#include <stdint.h>

// Bucket N has the durations above those of bucket N - 1, up to 2^N microseconds. The last has all
// that are longer than 2^22 microseconds, which is 4.2 s.
#define HISTOGRAM_BUCKETS 24

// Writer: one thread. Any other may read it meanwhile.
struct histogram {
	_Atomic uint64_t buckets[HISTOGRAM_BUCKETS];
	_Atomic uint64_t sum_ns;
};

static inline unsigned histogram_bucket_of(uint64_t duration_ns) {
	if (duration_ns <= 1000)
		return 0;
	unsigned bucket = 64 - (unsigned)__builtin_clzll((duration_ns - 1) / 1000);
	return MIN(bucket, HISTOGRAM_BUCKETS - 1);
}

// Records `count` events that each took `duration_ns`. With one writer, a plain load and store will
// do in place of a slower atomic add.
static inline void histogram_record(struct histogram *histogram, uint64_t duration_ns,
				    uint64_t count) {
	_Atomic uint64_t *bucket = &histogram->buckets[histogram_bucket_of(duration_ns)];
	uint64_t events = atomic_load_explicit(bucket, memory_order_relaxed);
	uint64_t sum_ns = atomic_load_explicit(&histogram->sum_ns, memory_order_relaxed);
	atomic_store_explicit(bucket, events + count, memory_order_relaxed);
	atomic_store_explicit(&histogram->sum_ns, sum_ns + count * duration_ns,
			      memory_order_relaxed);
}

// Several threads' histograms together. Zero it to start.
struct histogram_total {
	uint64_t buckets[HISTOGRAM_BUCKETS];
	double sum_s; // in nanoseconds, the sum over many threads could pass 64 bits
};

static inline void histogram_add(struct histogram_total *total, const struct histogram *histogram) {
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		total->buckets[i] +=
			atomic_load_explicit(&histogram->buckets[i], memory_order_relaxed);
	total->sum_s +=
		(double)atomic_load_explicit(&histogram->sum_ns, memory_order_relaxed) / 1e9;
}
