// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/scenario.h"
#include "bench/writer.h"

#include <errno.h>
#include <stdlib.h>

static const struct option_row rows[] = {
	COMMON_ROWS,
	SECONDS_ROW("2", "how long to send"),
	KEYS_ROW("100000", UINT32_MAX),
	LENGTH_ROWS("32"),
	SIZES_ROW("fixed"),
	{"clients", 0, OPTION_NUMBER, SETTING(clients), "COUNT", "4", 1, 256,
	 "connections, each with up to 128 sets unanswered"},
	{"rate", 'r', OPTION_NUMBER, SETTING(rate), "SETS", NULL, 1, 1000000000,
	 "send no more than this many a second"},
	{"seed", 0, OPTION_NUMBER, SETTING(seed), "NUMBER", "1", .help = "picks the order of keys"},
};

struct pace {
	uint64_t start_ns;
	double sets_per_ns; // for each writer
};

static uint64_t count_sets_due(const void *context) {
	const struct pace *pace = context;
	return (uint64_t)((double)(clock_steady_ns() - pace->start_ns) * pace->sets_per_ns);
}

// Adds the writers' tallies to that of the bench's own pipeline.
static int stop_writers(struct bench *bench, struct writer *writers, size_t count,
			struct error *error) {
	int status = 0;
	for (struct writer *writer = writers; writer < writers + count; writer++) {
		if (writer_stop(writer, error) < 0)
			status = writer->status;
		bench->pipeline.tally.writes += writer->pipeline.tally.writes;
		bench->pipeline.tally.refused += writer->pipeline.tally.refused;
		if (writer->pipeline.tally.refused > 0)
			bench->pipeline.refusal = writer->pipeline.refusal;
	}
	return status;
}

static int run_writers(struct bench *bench, struct writer *writers, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	struct pace pace = {clock_steady_ns(),
			    (double)settings->rate / 1e9 / (double)settings->clients};
	uint64_t seeds = settings->seed;
	size_t started = 0;
	int status = 0;
	while (started < settings->clients && status == 0) {
		writers[started] = (struct writer){
			.server = settings->server,
			.dataset = &bench->dataset,
			.popularity = popularity_of(settings->keys, 0),
			.random = random_next(&seeds),
			.quota = settings->rate > 0 ? count_sets_due : NULL,
			.context = &pace,
		};
		status = writer_start(&writers[started], error);
		started += status == 0;
	}
	double seconds = 0;
	while (status == 0 && seconds < settings->seconds) {
		progress_show(&bench->progress, "%.0f s of sets", seconds);
		bench_sleep_ms(10);
		seconds = (double)(clock_steady_ns() - pace.start_ns) / 1e9;
	}
	int stop_status = stop_writers(bench, writers, started, error);
	uint64_t stored = bench->pipeline.tally.writes - bench->pipeline.tally.refused;
	report_count(
		bench->report, "sets_per_second",
		(uint64_t)((double)stored * 1e9 / (double)(clock_steady_ns() - pace.start_ns)));
	report_count(bench->report, "stored", stored);
	return status < 0 ? status : stop_status;
}

static int run(struct bench *bench, struct error *error) {
	struct writer *writers = calloc(bench->settings.clients, sizeof(*writers));
	if (writers == NULL)
		return error_set(error, -ENOMEM, "no memory for the writers; lower --clients");
	int status = run_writers(bench, writers, error);
	free(writers);
	if (status == 0)
		bench_report_faults(bench);
	return status;
}

const struct scenario scenario_set = {
	{"memlane bench set", NULL,
	 "Send pipelined sets of random keys over TCP. More --keys than the cache holds make it\n"
	 "evict, other people's items too.",
	 rows, ARRAY_LENGTH(rows)},
	run,
};
