// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/scenario.h"

// One batch is on its way while the last one's replies are read.
#define BATCH_KEYS 512

static const struct option_row rows[] = {
	COMMON_ROWS,
	SECONDS_ROW("2", "how long to ask"),
};

// A key is never asked for twice, by this run or by the next.
static int ask(struct bench *bench, uint64_t *next, struct error *error) {
	struct pipeline *pipeline = &bench->pipeline;
	for (int i = 0; i < BATCH_KEYS; i++) {
		buffer_append(&pipeline->request, SPAN("mg "));
		key_append(&pipeline->request, bench->dataset.prefix,
			   (struct entry){.number = (*next)++});
		buffer_append(&pipeline->request, SPAN(" N2\r\n"));
	}
	return remote_flush(&pipeline->remote, &pipeline->request, error);
}

static int count_grants(struct remote *remote, uint64_t *granted, struct error *error) {
	for (int i = 0; i < BATCH_KEYS; i++) {
		struct span line;
		int status = remote_read_line(remote, &line, error);
		if (status < 0)
			return status;
		if (span_equal(line, SPAN("HD W")))
			++*granted;
		else if (!span_starts_with(line, SPAN("HD")) && !span_equal(line, SPAN("EN")))
			return remote_refuse_line(remote, line, error);
	}
	return 0;
}

static int run(struct bench *bench, struct error *error) {
	uint64_t start_ns = clock_steady_ns(), next = start_ns, granted = 0;
	int status = bench_connect(bench, error);
	if (status == 0)
		status = ask(bench, &next, error);
	double seconds = 0;
	while (status == 0 && seconds < bench->settings.seconds) {
		status = ask(bench, &next, error);
		if (status == 0)
			status = count_grants(&bench->pipeline.remote, &granted, error);
		seconds = (double)(clock_steady_ns() - start_ns) / 1e9;
		progress_show(&bench->progress, "%.0f s of leases", seconds);
	}
	if (status == 0)
		status = count_grants(&bench->pipeline.remote, &granted, error);
	seconds = (double)(clock_steady_ns() - start_ns) / 1e9;
	report_count(bench->report, "grants_per_second", (uint64_t)((double)granted / seconds));
	report_count(bench->report, "asked", next - start_ns);
	report_count(bench->report, "granted", granted);
	return status;
}

const struct scenario scenario_lease = {
	{"memlane bench lease", NULL,
	 "Ask for two-second leases on absent keys, with pipelined meta gets, and fill none.\n"
	 "Leases take room in the cache.",
	 rows, ARRAY_LENGTH(rows)},
	run,
};
