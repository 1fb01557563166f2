// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Writing statistics: as the name and value pairs of a `stats` reply, and as Prometheus metrics.

#pragma once

#include "common/base/buffer.h"
#include "common/base/histogram.h"
#include "common/base/options.h"

#define STAT_PREFIX_BYTES 288 // enough for a host name and a port

// Where statistics go. `emit` puts one of them in the words of the client's protocol.
struct stat_writer {
	void (*emit)(void *context, struct span name, struct span value);
	void *context;
};

void stat_number(const struct stat_writer *writer, const char *name, uint64_t value);
void stat_yes_no(const struct stat_writer *writer, const char *name, bool value);
// These two escape what is not printable, since a key or a path may hold any byte. A text that is
// NULL is written as "NULL", as memcached does for a setting that was not given.
void stat_bytes(const struct stat_writer *writer, const char *name, struct span value);
void stat_text(const struct stat_writer *writer, const char *name, const char *value);
PRINTF_LIKE(3)
void stat_format(const struct stat_writer *writer, const char *name, const char *format, ...);
// The values with commas between them, or `fallback` if there are none.
void stat_list(const struct stat_writer *writer, const char *name, const struct option_list *list,
	       const char *fallback);

// A writer that puts a prefix, such as "items:3:", before each name and passes it on to `outer`.
struct stat_scope {
	struct stat_writer writer;
	const struct stat_writer *outer;
	char prefix[STAT_PREFIX_BYTES];
};

// The writer that it returns lives as long as `scope`.
PRINTF_LIKE(3)
const struct stat_writer *stat_scope_open(struct stat_scope *scope, const struct stat_writer *outer,
					  const char *format, ...);

struct metric {
	const char *name; // without "memlane_", and without the "_total" of a counter
	const char *type; // "gauge", "counter" or "histogram"
	const char *help;
};

// clang-format off
#define GAUGE_METRIC(name, help) {name, "gauge", help}
#define COUNTER_METRIC(name, help) {name, "counter", help}
#define HISTOGRAM_METRIC(name, help) {name, "histogram", help}
#define NO_METRIC {NULL, NULL, NULL}
// clang-format on

// One row of a table that feeds both `stats` and /metrics.
struct stat_row {
	const char *name;
	uint64_t value;
	struct metric metric;
};

// The rows end at one with no name.
void stat_rows(const struct stat_writer *writer, const struct stat_row *rows);

// All the samples of one metric. The format wants them together, after one HELP and one TYPE line.
struct metric_family {
	struct buffer *page;
	const struct metric *metric;
	const char *prefix; // between "memlane_" and the metric's name; may be NULL
	bool is_described; // HELP and TYPE have been written
};

// A writer that appends to the page of `pattern`, with its prefix. It takes the rows that have a
// metric, and nothing else.
struct stat_writer stat_writer_of_metrics(struct metric_family *pattern);

// Writes the name of one more sample. The caller appends its labels and its value.
void metric_begin_sample(struct metric_family *family);
// The same, and opens the braces with a first label. Its value is printable ASCII.
void metric_begin_labelled(struct metric_family *family, const char *label, const char *value);
// Writes the buckets, the sum and the count of one histogram, with a label that tells it from the
// family's others.
void metric_histogram(struct metric_family *family, const char *label, const char *value,
		      const struct histogram_total *total);
