// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/progress.h"

#include "common/base/clock.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define TERMINAL_PERIOD_MS 200
#define LOG_PERIOD_MS 5000
#define ERASE_LINE "\r\033[K"

struct progress progress_start(void) {
	bool on_terminal = isatty(STDERR_FILENO);
	return (struct progress){.due_ms = on_terminal ? 0 : clock_steady_ms() + LOG_PERIOD_MS,
				 .on_terminal = on_terminal};
}

void progress_show(struct progress *progress, const char *format, ...) {
	uint64_t now_ms = clock_steady_ms();
	if (now_ms < progress->due_ms)
		return;
	progress->due_ms = now_ms + (progress->on_terminal ? TERMINAL_PERIOD_MS : LOG_PERIOD_MS);
	progress_clear(progress);
	fputs(progress->heading, stderr);
	va_list arguments;
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	if (!progress->on_terminal)
		fputc('\n', stderr);
}

void progress_clear(const struct progress *progress) {
	if (progress->on_terminal)
		fputs(ERASE_LINE, stderr);
}
