// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/copy/progress.h"

#include "common/base/clock.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define BAR "####################"
#define BAR_INTERVAL_MS 200
#define LINE_INTERVAL_MS 5000

static bool has_terminal(void) {
	return isatty(STDERR_FILENO);
}

struct progress progress_begin(const char *stage, uint64_t total) {
	uint64_t now_ms = clock_steady_ms();
	return (struct progress){stage, total, .started_ms = now_ms, .shown_ms = now_ms};
}

static void show(const struct progress *progress, bool is_last) {
	uint64_t done = progress->done;
	uint64_t total = progress->total;
	uint64_t rate = done * 1000 / MAX(clock_steady_ms() - progress->started_ms, 1);
	int width = (int)sizeof(BAR) - 1;
	bool is_bar = has_terminal();
	fprintf(stderr, "%s%s: ", is_bar ? "\r" : "", progress->stage);
	if (total != 0 && is_bar)
		fprintf(stderr, "[%-*.*s] ", width, (int)(done * (uint64_t)width / total), BAR);
	fprintf(stderr, "%" PRIu64, done);
	if (total != 0)
		fprintf(stderr, " of %" PRIu64, total);
	fprintf(stderr, " keys, %" PRIu64 "/s", rate);
	if (done < total && rate != 0 && !is_last)
		fprintf(stderr, ", %" PRIu64 " s left", howmany(total - done, rate));
	fprintf(stderr, "%s%s", is_bar ? "\033[K" : "", is_last || !is_bar ? "\n" : "");
}

void progress_add(struct progress *progress, uint64_t count) {
	progress->done += count;
	uint64_t now_ms = clock_steady_ms();
	if (now_ms < progress->shown_ms + BAR_INTERVAL_MS ||
	    (!has_terminal() && now_ms < progress->shown_ms + LINE_INTERVAL_MS))
		return;
	progress->shown_ms = now_ms;
	show(progress, false);
}

void progress_end(struct progress *progress) {
	if (progress->done != 0)
		show(progress, true);
}
