// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/scenario.h"

#include <inttypes.h>

#define POLL_MS 20

// clang-format off
static const struct option_row rows[] = {
	COMMON_ROWS,
	KEYS_ROW("300000", UINT32_MAX),
	LENGTH_ROWS("32"),
	{"ttl", 0, OPTION_NUMBER, SETTING(ttl_s), "SECONDS", "5", 1, 86400, "how long items live"},
	SECONDS_ROW("10", "how long to wait after the last deadline"),
};
// clang-format on

// Reading an expired item would reclaim it, so only the server's own count can tell.
static int count_ours(struct bench *bench, uint64_t others, uint64_t *count, struct error *error) {
	uint64_t items = 0;
	int status = pipeline_read_stat(&bench->pipeline, "curr_items", &items, error);
	*count = items - MIN(items, others);
	return status;
}

static int watch(struct bench *bench, uint64_t others, struct error *error) {
	uint64_t deadline_ms = clock_steady_ms() + bench->settings.ttl_s * 1000;
	uint64_t left;
	int status = count_ours(bench, others, &left, error);
	report_count(bench->report, "items_held", left);
	double late_s = -(double)bench->settings.ttl_s;
	while (status == 0 && left > 0 && late_s <= bench->settings.seconds) {
		bench_sleep_ms(POLL_MS);
		status = count_ours(bench, others, &left, error);
		late_s = ((double)clock_steady_ms() - (double)deadline_ms) / 1000;
		progress_show(&bench->progress, "%+.1f s: %" PRIu64 " items left", late_s, left);
	}
	report_count(bench->report, "items_left", left);
	json_object_set_new(bench->report, "seconds_from_deadline_to_gone",
			    left == 0 ? json_real(late_s) : json_null());
	return status;
}

static int run(struct bench *bench, struct error *error) {
	struct pipeline *pipeline = &bench->pipeline;
	uint64_t keys = bench->settings.keys, others = 0;
	int status = bench_connect(bench, error);
	pipeline->ttl_s = bench->settings.ttl_s;
	// What another scenario left under these keys must not count among the other items.
	if (status == 0)
		status = pipeline_sweep(pipeline, ACTION_DELETE, &bench->dataset, 0, keys, error);
	if (status == 0)
		status = pipeline_read_stat(pipeline, "curr_items", &others, error);
	if (status == 0)
		status = pipeline_sweep(pipeline, ACTION_WRITE, &bench->dataset, 0, keys, error);
	report_count(bench->report, "items_written", keys);
	if (status == 0)
		status = watch(bench, others, error);
	bench_report_faults(bench);
	return status;
}

const struct scenario scenario_expiry = {
	{"memlane bench expiry", NULL,
	 "Write items that expire, read none, and watch curr_items until they are gone. Nobody\n"
	 "else may write to the server meanwhile.",
	 rows, ARRAY_LENGTH(rows)},
	run,
};
