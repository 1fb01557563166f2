// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/ages.h"

#include "common/base/macros.h"

#include <stdbool.h>

static void timeline_record(struct timeline *timeline, uint32_t now_s, uint64_t next_serial) {
	uint32_t count = timeline->count;
	if (count > 0 &&
	    now_s < timeline->samples[(count - 1) % TIMELINE_SAMPLES].time_s + timeline->interval_s)
		return;
	timeline->samples[count % TIMELINE_SAMPLES].next_serial = next_serial;
	timeline->samples[count % TIMELINE_SAMPLES].time_s = now_s;
	atomic_store_explicit(&timeline->count, count + 1, memory_order_release);
}

// Finds the last sample from before the serial was given out, or else the oldest.
static bool timeline_find(const struct timeline *timeline, uint64_t serial, uint32_t *time_s) {
	uint32_t end = atomic_load_explicit(&timeline->count, memory_order_acquire);
	// The very oldest may be being overwritten.
	uint32_t first = end - MIN(end, TIMELINE_SAMPLES - 1);
	while (end - first > 1) {
		uint32_t middle = first + (end - first) / 2;
		if (timeline->samples[middle % TIMELINE_SAMPLES].next_serial <= serial)
			first = middle;
		else
			end = middle;
	}
	*time_s = timeline->samples[first % TIMELINE_SAMPLES].time_s;
	return timeline->samples[first % TIMELINE_SAMPLES].next_serial <= serial;
}

void ages_init(struct ages *ages, uint32_t now_s, uint64_t next_serial) {
	ages->fine.interval_s = 1;
	ages->coarse.interval_s = TIMELINE_SAMPLES;
	ages_record(ages, now_s, next_serial);
}

void ages_record(struct ages *ages, uint32_t now_s, uint64_t next_serial) {
	timeline_record(&ages->fine, now_s, next_serial);
	timeline_record(&ages->coarse, now_s, next_serial);
}

uint32_t ages_estimate_s(const struct ages *ages, uint32_t now_s, uint64_t serial) {
	uint32_t written_s;
	if (!timeline_find(&ages->fine, serial, &written_s))
		timeline_find(&ages->coarse, serial, &written_s);
	return now_s - MIN(written_s, now_s);
}
