// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/commands.h"
#include "cli/insight.h"

#include <stdio.h>
#include <string.h>

// A prefix with less of the bytes or of the evictions than this draws no warning, unless it has a
// role.
#define NOTABLE_SHARE 0.1

static double share_of(const json_t *part, const json_t *whole, const char *name) {
	return field_number(whole, name) > 0 ? field_number(part, name) / field_number(whole, name)
					     : 0;
}

static double share_without_ttl(const json_t *row) {
	double items = field_number(row, "items");
	return items > 0 ? field_number(row, "without_ttl") / items : 0;
}

static json_t *eviction_warning(const json_t *row, const json_t *total) {
	const char *prefix = field_text(row, "prefix"), *role = field_text(row, "role");
	double evicted = field_number(row, "evicted");
	if (evicted > 0 && role[0] != '\0')
		return json_sprintf(
			"%s keys are being evicted (%.0f so far) and look like %s, which "
			"cannot be computed again. Give them a pool with "
			"when-full = refuse.",
			prefix, evicted, role);
	if (share_of(row, total, "evicted") >= NOTABLE_SHARE)
		return json_sprintf(
			"%s keys are being evicted (%.0f so far). That is harmless only "
			"if they can be computed again.",
			prefix, evicted);
	return NULL;
}

static json_t *lifetime_warning(const json_t *row, const json_t *total) {
	const char *prefix = field_text(row, "prefix"), *role = field_text(row, "role");
	double without_ttl = field_number(row, "without_ttl");
	// A counter or a queue may well be meant to last.
	if (without_ttl > 0 && role[0] != '\0' && strstr("sessions tokens locks", role) != NULL)
		return json_sprintf(
			"%s keys look like %s, but %.0f have no TTL, so an abandoned one "
			"never ends. Set a TTL, or give them a pool with "
			"require-ttl = yes.",
			prefix, role, without_ttl);
	if (share_without_ttl(row) >= 0.5 && share_of(row, total, "bytes") >= NOTABLE_SHARE)
		return json_sprintf("%s keys hold %.0f%% of the bytes, and %.0f%% of them have no "
				    "TTL: after a lost delete they stay stale until evicted.",
				    prefix, 100 * share_of(row, total, "bytes"),
				    100 * share_without_ttl(row));
	return NULL;
}

static void add_warnings(json_t *report) {
	const json_t *rows = json_object_get(report, "prefixes");
	const json_t *total = json_object_get(report, "total");
	json_t *warnings = json_array();
	// Appending NULL does nothing.
	for (size_t i = 0; i < json_array_size(rows); i++)
		json_array_append_new(warnings, eviction_warning(json_array_get(rows, i), total));
	for (size_t i = 0; i < json_array_size(rows); i++)
		json_array_append_new(warnings, lifetime_warning(json_array_get(rows, i), total));
	json_object_set_new(report, "warnings", warnings);
	json_object_del(report, "scanned");
}

static void print_row(const char *label, const json_t *row, const json_t *total) {
	printf("%11.0f %13.0f %5.1f%% %6.0f%% %11.0f  %s\n", field_number(row, "items"),
	       field_number(row, "bytes"), 100 * share_of(row, total, "bytes"),
	       100 * share_without_ttl(row), field_number(row, "evicted"), label);
}

static void print_audit(const json_t *report) {
	const json_t *rows = json_object_get(report, "prefixes");
	const json_t *other = json_object_get(report, "other");
	const json_t *total = json_object_get(report, "total");
	const json_t *warnings = json_object_get(report, "warnings");
	printf("%11s %13s %6s %7s %11s  %s\n", "ITEMS", "BYTES", "SHARE", "NO TTL", "EVICTED",
	       "PREFIX");
	for (size_t i = 0; i < json_array_size(rows); i++)
		print_row(field_text(json_array_get(rows, i), "prefix"), json_array_get(rows, i),
			  total);
	if (field_number(other, "items") + field_number(other, "evicted") > 0)
		print_row("(other)", other, total);
	print_row("(total)", total, total);
	for (size_t i = 0; i < json_array_size(warnings); i++)
		printf("\nwarning: %s\n", json_string_value(json_array_get(warnings, i)));
}

int audit_main(int argc, char **argv) {
	static const struct insight_command command = {
		.name = "memlane audit",
		.summary =
			"Show what the cache holds and has evicted, by key prefix, and warn of\n"
			"keys that should not be treated so. The server keeps serving meanwhile.",
		.group = {"audit", .rows_name = "prefixes", .text_field = "prefix"},
		.complete = add_warnings,
		.print = print_audit,
	};
	return insight_command_main(&command, argc, argv);
}
