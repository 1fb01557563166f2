// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/scenario.h"

static const struct option_row rows[] = {
	COMMON_ROWS,
	LENGTH_ROWS("32"),
	SIZES_ROW("fixed"),
	EVICT_ROW,
};

static int run(struct bench *bench, struct error *error) {
	uint64_t limit_bytes = 0, written = 0;
	int status = bench_connect_to_fill(bench, &limit_bytes, error);
	if (status == 0)
		status = bench_fill(bench, &bench->dataset, limit_bytes, &written, error);
	if (status == 0)
		status = pipeline_sweep(&bench->pipeline, ACTION_READ, &bench->dataset, 0, written,
					error);
	if (status < 0)
		return status;
	report_count(bench->report, "limit_bytes", limit_bytes);
	report_count(bench->report, "items_written", written);
	report_count(bench->report, "items_held", bench->pipeline.tally.hits);
	report_count(bench->report, "key_and_value_bytes_held", bench->pipeline.tally.hit_bytes);
	bench_report_faults(bench);
	return 0;
}

const struct scenario scenario_density = {
	{"memlane bench density", NULL,
	 "Write more than the cache can hold, and count the items that can be read back.", rows,
	 ARRAY_LENGTH(rows)},
	run,
};
