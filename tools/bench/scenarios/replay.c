// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/scenario.h"
#include "bench/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

// A batch reorders its requests, so it must be small beside what the cache holds.
#define REPLAY_DEPTH 32

// clang-format off
static const struct option_row rows[] = {
	COMMON_ROWS,
	{"format", 'f', OPTION_CHOICE, SETTING(format), TRACE_FORMAT_CHOICES, "twitter",
	 .help = "Twitter's CSV, or big-endian 32-bit keys with the sizes that follow"},
	LENGTH_ROWS("4k"),
	SIZES_ROW("varied"),
};
// clang-format on

static void show_progress(struct progress *progress, const struct trace *trace,
			  const struct pipeline_tally *tally) {
	char share[32] = "";
	if (trace->size_bytes > 0)
		snprintf(share, sizeof(share), "%" PRIu64 "%%: ",
			 100 * (trace->read_bytes - trace->unread.length) / trace->size_bytes);
	progress_show(progress, "%s%" PRIu64 " requests, %" PRIu64 " misses", share,
		      trace->requests, tally->reads - tally->hits);
}

static int play(struct bench *bench, struct trace *trace, struct error *error) {
	struct pipeline *pipeline = &bench->pipeline;
	pipeline->depth = REPLAY_DEPTH;
	pipeline->progress = NULL;
	struct step step;
	int status;
	while ((status = trace_next(trace, &step, error)) > 0) {
		status = pipeline_add(pipeline, step.action, step.entry, error);
		if (status < 0)
			return status;
		if (trace->requests % REPLAY_DEPTH == 1)
			show_progress(&bench->progress, trace, &pipeline->tally);
	}
	if (status == 0 && trace->requests == 0)
		return error_set(error, -ENODATA, "%s holds no requests", trace->name);
	return status < 0 ? status : pipeline_flush(pipeline, error);
}

static void report(struct bench *bench, const struct trace *trace) {
	const struct pipeline_tally *tally = &bench->pipeline.tally;
	uint64_t misses = tally->reads - tally->hits;
	report_count(bench->report, "requests", trace->requests);
	report_count(bench->report, "reads", tally->reads);
	report_count(bench->report, "misses", misses);
	json_object_set_new(bench->report, "miss_ratio",
			    report_ratio((double)misses, (double)tally->reads));
	report_count(bench->report, "writes", tally->writes);
	report_count(bench->report, "deletes", tally->deletes);
	bench_report_faults(bench);
}

static int run(struct bench *bench, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	if (settings->operand == NULL && isatty(STDIN_FILENO))
		return error_set(error, -EINVAL, "name a trace, or pipe one in");
	struct trace trace;
	int status = trace_open(&trace, settings->operand, (enum trace_format)settings->format,
				&bench->dataset, error);
	if (status < 0)
		return status;
	status = bench_connect(bench, error);
	if (status == 0)
		status = play(bench, &trace, error);
	if (status == 0)
		report(bench, &trace);
	trace_close(&trace);
	return status;
}

const struct scenario scenario_replay = {
	{"memlane bench replay", "[TRACE]",
	 "Replay a file or standard input, look-aside: a read that misses stores the value. It\n"
	 "runs as fast as it can, so a trace's times and TTLs are left out.",
	 rows, ARRAY_LENGTH(rows)},
	run,
};
