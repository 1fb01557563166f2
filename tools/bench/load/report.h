// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a run tells its user: a progress line while it runs, and a report at its end. The report is
// one JSON object, which prints as it is or as a table.

#pragma once

#include "common/base/macros.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define HISTOGRAM_STEP_BITS 6
#define PROGRESS_HEADING_BYTES 64

// Counts of 64-bit numbers, in buckets that are at most a 64th as wide as their numbers.
struct histogram {
	uint64_t counts[(64 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS];
};

// A line on standard error. On a terminal it rewrites itself; elsewhere one is added every few
// seconds. Only one thread at a time may use it.
struct progress {
	uint64_t due_ms;
	bool on_terminal;
	char heading[PROGRESS_HEADING_BYTES]; // starts each line
};

static inline void histogram_add(struct histogram *histogram, uint64_t number, uint64_t times) {
	int shift = 63 - HISTOGRAM_STEP_BITS - __builtin_clzll(number | 1 << HISTOGRAM_STEP_BITS);
	histogram->counts[((uint64_t)shift << HISTOGRAM_STEP_BITS) + (number >> shift)] += times;
}

void histogram_merge(struct histogram *sum, const struct histogram *part);

// The top of the bucket by which `share` of the numbers have been counted; 0 if there are none.
uint64_t histogram_quantile(const struct histogram *histogram, double share);

struct progress progress_start(void);
PRINTF_LIKE(2) void progress_show(struct progress *progress, const char *format, ...);

// Leaves the terminal's line empty for other output.
void progress_clear(const struct progress *progress);

void report_count(json_t *report, const char *name, uint64_t count);
void report_rate(json_t *report, const char *name, uint64_t count, double seconds);
void report_latencies(json_t *report, const struct histogram *latency_ns);

// The ratio is null if `whole` is 0. With a NULL `name`, `report` is an array to append to.
void report_ratio(json_t *report, const char *name, uint64_t part, uint64_t whole);

void report_print(json_t *report, bool as_json);
