// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/report.h"

#include "common/base/macros.h"
#include "common/base/span.h"

#include <stdio.h>

#define NAME_COLUMNS 32
#define SIGNIFICANT_DIGITS 6

void report_count(json_t *report, const char *name, uint64_t count) {
	json_object_set_new(report, name, json_integer((json_int_t)count));
}

void report_real(json_t *report, const char *name, double number) {
	json_object_set_new(report, name, json_real(number));
}

void report_latencies(json_t *report, const struct histogram *latency_ns) {
	static const struct {
		const char *name;
		double share;
	} quantiles[] = {{"latency_p50_us", .5},
			 {"latency_p90_us", .9},
			 {"latency_p99_us", .99},
			 {"latency_p99.9_us", .999}};
	for (size_t i = 0; i < ARRAY_LENGTH(quantiles); i++)
		report_real(report, quantiles[i].name,
			    (double)histogram_quantile(latency_ns, quantiles[i].share) / 1000);
}

json_t *report_ratio(double numerator, double denominator) {
	return denominator > 0 ? json_real(numerator / denominator) : json_null();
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

// Short enough for a column.
static const char *heading_of(const char *name) {
	if (strcmp(name, "gets_per_second") == 0)
		return "answered";
	if (strcmp(name, "offered_per_second") == 0)
		return "offered";
	return span_starts_with(span_of(name), SPAN("latency_")) ? name + strlen("latency_") : name;
}

// Objects with the same names make a table with a row for each.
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
