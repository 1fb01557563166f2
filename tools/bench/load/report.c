// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The latency histogram, the progress line, and the report's two printed forms.

#include "bench/load/report.h"

#include "common/base/clock.h"
#include "common/base/span.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#define TERMINAL_PERIOD_MS 200
#define LOG_PERIOD_MS 5000
#define ERASE_LINE "\r\033[K"
#define NAME_COLUMNS 32
#define SIGNIFICANT_DIGITS 6

static uint64_t bucket_top(uint64_t bucket) {
	uint64_t shift = MAX(bucket >> HISTOGRAM_STEP_BITS, 1) - 1;
	return ((bucket - (shift << HISTOGRAM_STEP_BITS) + 1) << shift) - 1;
}

uint64_t histogram_quantile(const struct histogram *histogram, double share) {
	uint64_t total = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(histogram->counts); i++)
		total += histogram->counts[i];
	uint64_t rank = (uint64_t)ceil(share * (double)total), bucket = 0;
	for (uint64_t seen = histogram->counts[0]; seen < rank; seen += histogram->counts[bucket])
		bucket++;
	return bucket_top(bucket);
}

void histogram_merge(struct histogram *sum, const struct histogram *part) {
	for (size_t i = 0; i < ARRAY_LENGTH(sum->counts); i++)
		sum->counts[i] += part->counts[i];
}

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

void report_count(json_t *report, const char *name, uint64_t count) {
	json_object_set_new(report, name, json_integer((json_int_t)count));
}

void report_rate(json_t *report, const char *name, uint64_t count, double seconds) {
	report_count(report, name, (uint64_t)((double)count / seconds));
}

void report_ratio(json_t *report, const char *name, uint64_t part, uint64_t whole) {
	json_t *ratio = whole > 0 ? json_real((double)part / (double)whole) : json_null();
	if (name != NULL)
		json_object_set_new(report, name, ratio);
	else
		json_array_append_new(report, ratio);
}

void report_latencies(json_t *report, const struct histogram *latency_ns) {
	static const struct {
		const char *name;
		double share;
	} quantiles[] = {{"latency_p50_us", .5},
			 {"latency_p90_us", .9},
			 {"latency_p99_us", .99},
			 {"latency_p99.9_us", .999}};
	for (size_t i = 0; i < ARRAY_LENGTH(quantiles); i++) {
		uint64_t quantile_ns = histogram_quantile(latency_ns, quantiles[i].share);
		json_object_set_new(report, quantiles[i].name,
				    json_real((double)quantile_ns / 1000));
	}
}

static void print_cell(const json_t *value) {
	if (json_is_integer(value))
		printf(" %12" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (json_is_real(value))
		printf(" %12.*f", json_real_value(value) < 10 ? 4 : 1, json_real_value(value));
	else if (json_is_boolean(value))
		printf(" %12s", json_is_true(value) ? "yes" : "no");
	else
		printf(" %12s", json_is_string(value) ? json_string_value(value) : "-");
}

// A name that is short enough for a column.
static const char *heading_of(const char *name) {
	if (strcmp(name, "gets_per_second") == 0)
		return "answered";
	if (strcmp(name, "offered_per_second") == 0)
		return "offered";
	return span_starts_with(span_of(name), SPAN("latency_")) ? name + strlen("latency_") : name;
}

// Prints an array of objects, which all have the same names, as a table with a row for each.
static void print_records(const json_t *records) {
	const char *name;
	json_t *value;
	json_object_foreach(json_array_get(records, 0), name, value) {
		printf(" %12s", heading_of(name));
	}
	for (size_t i = 0; i < json_array_size(records); i++) {
		putchar('\n');
		json_object_foreach(json_array_get(records, i), name, value) {
			print_cell(value);
		}
	}
	puts("\n");
}

static void print_row(const char *name, const json_t *value) {
	int column = 0;
	for (; name[column] != '\0'; column++)
		putchar(name[column] == '_' ? ' ' : name[column]);
	printf("%*s", NAME_COLUMNS - column, "");
	if (!json_is_array(value))
		print_cell(value);
	for (size_t i = 0; i < json_array_size(value); i++)
		print_cell(json_array_get(value, i));
	putchar('\n');
}

void report_print(json_t *report, bool as_json) {
	if (as_json) {
		json_dumpf(report, stdout,
			   JSON_INDENT(2) | JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
		putchar('\n');
		return;
	}
	const char *name;
	json_t *value;
	json_object_foreach(report, name, value) {
		if (json_is_object(json_array_get(value, 0)))
			print_records(value);
		else
			print_row(name, value);
	}
}
