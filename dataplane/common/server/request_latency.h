// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Timing the requests of connections. A session runs many requests at once, and they all get the
// time of that run, so no request costs a reading of the clock. How many there were is seen from
// the counters that the session raises anyway.

#pragma once

#include "common/store/counters.h"

struct request_counts {
	uint64_t reads; // keys
	uint64_t writes;
};

// `counters` are the calling thread's own.
static inline struct request_counts request_counts_of(const struct counters *counters) {
#define COUNTED(name) atomic_load_explicit(&counters->named[COUNTER_##name], memory_order_relaxed)
	return (struct request_counts){
		.reads = COUNTED(get_hits) + COUNTED(get_misses),
		.writes = COUNTED(cmd_set) + COUNTED(delete_hits) + COUNTED(delete_misses) +
			  COUNTED(incr_hits) + COUNTED(incr_misses) + COUNTED(decr_hits) +
			  COUNTED(decr_misses),
	};
#undef COUNTED
}

// Records that each request which the thread has counted since `before` took `duration_ns`.
static inline void request_latency_record(struct counters *counters, struct request_counts before,
					  uint64_t duration_ns) {
	struct request_counts after = request_counts_of(counters);
	if (after.reads > before.reads)
		histogram_record(&counters->read_latency, duration_ns, after.reads - before.reads);
	if (after.writes > before.writes)
		histogram_record(&counters->write_latency, duration_ns,
				 after.writes - before.writes);
}
