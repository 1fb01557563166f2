// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane audit`: what the cache holds and has evicted, and who has asked for what.

#include "cli/commands.h"
#include "cli/views/figures.h"
#include "cli/views/misses.h"
#include "cli/views/report.h"
#include "cli/views/requests.h"
#include "cli/views/table.h"

// A prefix with a smaller share of the bytes or evictions draws no warning, unless the server has
// guessed a role for it from its name, such as sessions or locks.
#define NOTABLE_SHARE 0.1

static int read_misses(struct remote *remote, json_t *report, struct error *error) {
	static const struct stats_group group = {"", NULL, "version"};
	json_t *general = json_object();
	int status = stats_group_read(&group, remote, general, error);
	json_object_set_new(report, "misses", fields_with_prefix(general, MISS_PREFIX));
	json_decref(general);
	return status;
}

static int read_audit(struct remote *remote, json_t *report, struct error *error) {
	static const struct stats_group group = {"audit", "prefixes", "prefix"};
	int status = stats_group_read(&group, remote, report, error);
	json_object_del(report, "scanned");
	if (status == 0)
		status = requests_read(remote, report, error);
	if (status == 0)
		status = read_misses(remote, report, error);
	return status == 0 ? sizing_read(remote, report, error) : status;
}

// The order in which a server lists its own prefixes; see control/stats/prefix_stats.c.
static double weigh_importance(const json_t *row, const void *total) {
	bool is_alarming = field_number(row, "evicted") > 0 && field_text(row, "role")[0] != '\0';
	return is_alarming + MAX(share_of(row, total, "bytes"), share_of(row, total, "evicted"));
}

static json_t *sum_audits(const json_t *entries) {
	json_t *total = sum_of_members(entries, "total");
	json_t *rows = sum_of_rows(entries, "prefixes", "prefix", NULL);
	rows_rank(rows, weigh_importance, total);
	return json_pack("{s:o,s:o,s:o,s:o,s:o,s:o}", "prefixes", rows, "total", total, "other",
			 sum_of_members(entries, "other"), "requests", requests_sum(entries),
			 "misses", sum_of_members(entries, "misses"), "sizing",
			 sizing_sum(entries));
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
}

static void finish_audit(json_t *report, size_t count) {
	json_t *rows = json_object_get(report, "prefixes");
	json_t *other = json_object_get(report, "other");
	add_warnings(report);
	for (size_t i = count; i < json_array_size(rows); i++)
		add_fields(other, json_array_get(rows, i));
	json_object_del(other, "prefix");
	json_object_del(other, "role");
	rows_keep(rows, count);
	requests_finish(json_object_get(report, "requests"), MEASURE_COUNTS, count);
}

// clang-format off
static const struct column prefix_columns[] = {
	{"ITEMS", "items", STYLE_WHOLE, 11},
	{"BYTES", "bytes", STYLE_WHOLE, 13},
	{"SHARE", "share", STYLE_SHARE, 6},
	{"NO TTL", "share_without_ttl", STYLE_SHARE, 7},
	{"EVICTED", "evicted", STYLE_WHOLE, 11},
	{"PREFIX", "prefix", STYLE_TEXT, -1},
	{0},
};

static const struct column server_columns[] = {
	{"SERVER", "server", STYLE_TEXT, -15},
	{"STATE", "state", STYLE_TEXT, -5},
	{"ITEMS", "items", STYLE_WHOLE, 11},
	{"BYTES", "bytes", STYLE_WHOLE, 13},
	{"EVICTED", "evicted", STYLE_WHOLE, 11},
	{0},
};
// clang-format on

static void add_shown_row(json_t *shown, const char *prefix, const json_t *figures,
			  const json_t *total) {
	json_t *row = json_pack("{s:s}", "prefix", prefix);
	add_fields(row, figures);
	set_real(row, "share", share_of(row, total, "bytes"));
	set_real(row, "share_without_ttl", share_without_ttl(row));
	json_array_append_new(shown, row);
}

static void describe_prefixes(struct buffer *text, const json_t *report) {
	const json_t *rows = json_object_get(report, "prefixes");
	const json_t *other = json_object_get(report, "other");
	const json_t *total = json_object_get(report, "total");
	json_t *shown = json_array();
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		add_shown_row(shown, field_text(row, "prefix"), row, total);
	}
	if (field_number(other, "items") + field_number(other, "evicted") > 0)
		add_shown_row(shown, "(other)", other, total);
	add_shown_row(shown, "(total)", total, total);
	describe_table(text, prefix_columns, shown);
	json_decref(shown);
}

static void describe_audit(struct buffer *text, const json_t *report) {
	const json_t *servers = json_object_get(report, "servers");
	const json_t *warnings = json_object_get(report, "warnings");
	if (servers != NULL)
		describe_servers(text, server_columns, servers, "total",
				 json_object_get(report, "total"));
	describe_prefixes(text, report);
	requests_describe(text, json_object_get(report, "requests"), MEASURE_COUNTS);
	misses_describe(text, "Misses so far", json_object_get(report, "misses"));
	sizing_describe(text, json_object_get(report, "sizing"));
	for (size_t i = 0; i < json_array_size(warnings); i++)
		buffer_append_format(text, "\nwarning: %s\n",
				     json_string_value(json_array_get(warnings, i)));
}

int audit_main(int argc, char **argv) {
	static const struct report_command command = {
		.name = "memlane audit",
		.summary = "Show what the cache holds and has evicted, by key prefix, and warn of\n"
			   "keys that should not be treated so. Then show the requests so far by\n"
			   "prefix and by client. The server keeps serving meanwhile.",
		.read = read_audit,
		.walks_cache = true,
		.sum = sum_audits,
		.finish = finish_audit,
		.describe = describe_audit,
	};
	return report_main(&command, argc, argv);
}
