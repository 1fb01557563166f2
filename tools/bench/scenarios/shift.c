// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/scenario.h"

// 36 MB of a cache of 64.
#define WORKING_SET_SIXTEENTHS 9

// clang-format off
static const struct option_row rows[] = {
	COMMON_ROWS,
	LENGTH_ROWS("300"),
	{"large-bytes", 0, OPTION_BYTES, SETTING(large_bytes), "BYTES", "90k", 1, VALUE_LIMIT_BYTES,
	 "the length of the values that it shifts to"},
	{"passes", 0, OPTION_NUMBER, SETTING(passes), "COUNT", "5", 1, 1000,
	 "how often each working set is read"},
	{"pause-ms", 0, OPTION_NUMBER, SETTING(pause_ms), "MILLISECONDS", "1000", 0, 3600000,
	 "the wait between passes"},
	EVICT_ROW,
};
// clang-format on

struct shift {
	struct bench *bench;
	uint64_t limit_bytes;
	uint64_t next; // no key is used for two sizes
};

static int read_working_set(struct shift *shift, const struct dataset *dataset, json_t *ratios,
			    struct error *error) {
	const struct bench_settings *settings = &shift->bench->settings;
	struct pipeline *pipeline = &shift->bench->pipeline;
	uint64_t first = shift->next;
	uint64_t count = shift->limit_bytes / 16 * WORKING_SET_SIXTEENTHS /
			 (dataset->key_bytes + dataset->value_bytes);
	shift->next += count;
	int status = 0;
	for (uint64_t pass = 0; pass < settings->passes && status == 0; pass++) {
		bench_sleep_ms(pass > 0 ? settings->pause_ms : 0);
		uint64_t hits = pipeline->tally.hits;
		status = pipeline_sweep(pipeline, ACTION_LOOK_ASIDE, dataset, first, shift->next,
					error);
		json_array_append_new(
			ratios, report_ratio((double)(pipeline->tally.hits - hits), (double)count));
	}
	return status;
}

static int shift_between(struct shift *shift, const struct dataset *before,
			 const struct dataset *after, const char *name, struct error *error) {
	json_t *ratios = json_array();
	json_object_set_new(shift->bench->report, name, ratios);
	int status = bench_fill(shift->bench, before, shift->limit_bytes, &shift->next, error);
	return status < 0 ? status : read_working_set(shift, after, ratios, error);
}

static int run(struct bench *bench, struct error *error) {
	struct shift shift = {.bench = bench};
	struct dataset small = bench->dataset, large = bench->dataset;
	large.value_bytes = (uint32_t)bench->settings.large_bytes;
	int status = bench_connect_to_fill(bench, &shift.limit_bytes, error);
	if (status == 0)
		status = shift_between(&shift, &small, &large, "hit_ratios_to_large", error);
	if (status == 0)
		status = shift_between(&shift, &large, &small, "hit_ratios_back_to_small", error);
	bench_report_faults(bench);
	return status;
}

const struct scenario scenario_shift = {
	{"memlane bench shift", NULL,
	 "Fill the cache with small values, then read, look-aside, a working set of large ones\n"
	 "that is 9/16 of its size; then the same the other way. Reports each pass's hit ratio.",
	 rows, ARRAY_LENGTH(rows)},
	run,
};
