// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/base/log.h"

#include "common/base/assertions.h"
#include "common/base/buffer.h"
#include "common/base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define MESSAGE_BYTES 1024
#define QUIET_MS 5000

static bool adds_times; // writer: the main thread, before there is another

// Children inherit JOURNAL_STREAM even if their output goes elsewhere. So systemd puts the
// stream's device and inode in it, to be compared.
static bool writes_to_journal(void) {
	const char *journal = getenv("JOURNAL_STREAM");
	struct stat status;
	if (journal == NULL || fstat(STDERR_FILENO, &status) < 0)
		return false;
	char stream[48];
	snprintf(stream, sizeof(stream), "%ju:%ju", (uintmax_t)status.st_dev,
		 (uintmax_t)status.st_ino);
	return strcmp(stream, journal) == 0;
}

void log_add_times(void) {
	adds_times = !writes_to_journal();
}

// As RFC 3339 has it: 2026-03-01T09:30:00.250Z.
static void append_time(struct buffer *line) {
	uint64_t now_ms = clock_wall_ms();
	char seconds[32];
	strftime(seconds, sizeof(seconds), "%FT%T",
		 gmtime_r(&(time_t){(time_t)(now_ms / 1000)}, &(struct tm){0}));
	buffer_append_format(line, "%s.%03" PRIu64 "Z ", seconds, now_ms % 1000);
}

void log_line(const char *severity, const char *format, ...) {
	char message[MESSAGE_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);

	char storage[5 * MESSAGE_BYTES]; // an escaped byte takes four
	struct buffer line = buffer_fixed(storage, sizeof(storage));
	if (adds_times)
		append_time(&line);
	buffer_append_format(&line, "%s: %s", program_invocation_short_name, severity);
	buffer_append_escaped(&line, span_of(message));
	fprintf(stderr, "%.*s\n", (int)line.length, line.data);
}

bool log_limit_allows(struct log_limit *limit) {
	uint64_t now_ms = clock_steady_ms();
	uint64_t until_ms = atomic_load_explicit(&limit->quiet_until_ms, memory_order_relaxed);
	return now_ms >= until_ms &&
	       atomic_compare_exchange_strong(&limit->quiet_until_ms, &until_ms,
					      now_ms + QUIET_MS) &&
	       poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) > 0;
}

void assert_failed(const char *condition, const char *file, int line) {
	log_error("%s:%d: assertion '%s' failed; this is a fault in memlane", file, line,
		  condition);
	abort();
}
