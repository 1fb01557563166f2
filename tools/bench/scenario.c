// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/scenario.h"

#include "common/base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define LOAD_PROGRAM "memlane-load"

int bench_require_dpdk(const struct bench *bench, struct error *error) {
	if (bench->dpdk != NULL)
		return 0;
	char path[PATH_MAX + sizeof(LOAD_PROGRAM)] = "";
	char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
	memcpy(slash != NULL ? slash + 1 : path, LOAD_PROGRAM, sizeof(LOAD_PROGRAM));
	bench->arguments[0] = path;
	execv(path, bench->arguments);
	return error_set(error, -errno, "cannot run %s: %s; build memlane with -Ddpdk=enabled",
			 path, strerror(errno));
}

int bench_connect(struct bench *bench, struct error *error) {
	return pipeline_open(&bench->pipeline, bench->settings.server, bench->dataset.prefix,
			     &bench->progress, error);
}

int bench_connect_to_fill(struct bench *bench, uint64_t *limit_bytes, struct error *error) {
	uint64_t items = 0;
	int status = bench_connect(bench, error);
	if (status == 0)
		status = pipeline_read_stat(&bench->pipeline, "curr_items", &items, error);
	if (status < 0)
		return status;
	if (items > 0 && !bench->settings.evict)
		return error_set(error, -ENOTEMPTY,
				 "this scenario would evict the %" PRIu64
				 " items in %s; use an empty server, or give --evict",
				 items, bench->settings.server);
	return pipeline_read_stat(&bench->pipeline, "limit_maxbytes", limit_bytes, error);
}

int bench_fill(struct bench *bench, const struct dataset *dataset, uint64_t limit_bytes,
	       uint64_t *next, struct error *error) {
	uint64_t first = *next;
	// Half as much again covers a server that overshoots its limit.
	for (uint64_t bytes = 0; bytes < limit_bytes + limit_bytes / 2; ++*next) {
		struct entry entry = dataset_entry(dataset, *next);
		bytes += entry.key_bytes + entry.value_bytes;
	}
	return pipeline_sweep(&bench->pipeline, ACTION_WRITE, dataset, first, *next, error);
}

void bench_report_faults(struct bench *bench) {
	const struct pipeline_tally *tally = &bench->pipeline.tally;
	report_count(bench->report, "refused_writes", tally->refused);
	report_count(bench->report, "wrong", tally->wrong);
	progress_clear(&bench->progress);
	if (tally->refused > 0)
		log_warning("%s", bench->pipeline.refusal.text);
	if (tally->wrong > 0)
		error_describe(&bench->fault, "%s returned %" PRIu64 " wrong values",
			       bench->settings.server, tally->wrong);
}

void bench_sleep_ms(uint64_t duration_ms) {
	struct timespec pause = {(time_t)(duration_ms / 1000),
				 (long)(duration_ms % 1000 * 1000000)};
	nanosleep(&pause, NULL);
}
