// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/requests.h"

#include "cli/views/figures.h"
#include "cli/views/survey.h"
#include "cli/views/table.h"

enum request_kind {
	HITS,
	MISSES,
	SETS,
	DELETES,
	REQUEST_KINDS
};

// clang-format off
static const struct column figure_columns[][REQUEST_KINDS] = {
	[MEASURE_RATES] = {
		{"HITS/S", "hits_per_second", STYLE_AMOUNT, 7},
		{"MISSES/S", "misses_per_second", STYLE_AMOUNT, 9},
		{"SETS/S", "sets_per_second", STYLE_AMOUNT, 7},
		{"DELETES/S", "deletes_per_second", STYLE_AMOUNT, 10},
	},
	[MEASURE_COUNTS] = {
		{"HITS", "hits", STYLE_WHOLE, 11},
		{"MISSES", "misses", STYLE_WHOLE, 11},
		{"SETS", "sets", STYLE_WHOLE, 11},
		{"DELETES", "deletes", STYLE_WHOLE, 11},
	},
};
// clang-format on

static const struct breakdown {
	const char *member;
	struct stats_group group;
} breakdowns[] = {
	{"prefixes", {"prefixes", "rows", "prefix"}},
	{"clients", {"clients", "rows", "client"}},
	{"deleters", {"client_prefixes", "rows", "prefix"}},
};

int requests_read(struct remote *remote, json_t *answer, struct error *error) {
	json_t *requests = json_object();
	int status = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(breakdowns) && status == 0; i++) {
		const char *member = breakdowns[i].member;
		status = read_group_if_allowed(&breakdowns[i].group, remote, requests, member,
					       error);
		// Every group has the same total. Setting a member to NULL does nothing.
		const json_t *report = json_object_get(requests, member);
		json_object_set(requests, "total", json_object_get(report, "total"));
		json_object_set(requests, member, json_object_get(report, "rows"));
	}
	json_object_set_new(answer, "requests", requests);
	return status;
}

json_t *requests_sum(const json_t *parts) {
	json_t *members = members_of(parts, "requests");
	json_t *sum = json_pack("{s:o}", "total", sum_of_members(members, "total"));
	for (size_t i = 0; i < ARRAY_LENGTH(breakdowns); i++)
		json_object_set_new(sum, breakdowns[i].member,
				    sum_of_rows(members, breakdowns[i].member, "client", "prefix"));
	json_decref(members);
	return sum;
}

struct notability {
	const struct column *figures;
	const json_t *total;
};

// The greatest share of any one kind of request. So the one client that deletes comes near the top,
// however many others read.
static double weigh_notability(const json_t *row, const void *context) {
	const struct notability *notability = context;
	double most = 0;
	for (size_t kind = 0; kind < REQUEST_KINDS; kind++)
		most = MAX(most, share_of(row, notability->total, notability->figures[kind].field));
	return most;
}

static void set_hit_ratios(json_t *rows, const struct column *figures) {
	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i);
		double hits = field_number(row, figures[HITS].field);
		set_share(row, "hit_ratio", hits, hits + field_number(row, figures[MISSES].field));
	}
}

void requests_finish(json_t *requests, enum request_measure measure, size_t count) {
	const struct column *figures = figure_columns[measure];
	struct notability notability = {figures, json_object_get(requests, "total")};
	rows_rank(json_object_get(requests, "prefixes"), weigh_notability, &notability);
	rows_rank(json_object_get(requests, "clients"), weigh_notability, &notability);
	rows_rank(json_object_get(requests, "deleters"), weigh_by_field, figures[DELETES].field);
	for (size_t i = 0; i < ARRAY_LENGTH(breakdowns); i++) {
		json_t *rows = json_object_get(requests, breakdowns[i].member);
		rows_keep(rows, count);
		set_hit_ratios(rows, figures);
	}
}

void requests_describe(struct buffer *text, const json_t *requests, enum request_measure measure) {
	const struct column *figures = figure_columns[measure];
	const struct column prefix = {"PREFIX", "prefix", STYLE_TEXT, -1};
	const struct column columns[] = {
		figures[HITS],
		figures[MISSES],
		{"HIT-RATIO", "hit_ratio", STYLE_SHARE, 10},
		figures[SETS],
		figures[DELETES],
		prefix,
		{"CLIENT", "client", STYLE_TEXT, -1},
		{0},
	};
	const struct column deleter_columns[] = {
		figures[DELETES], {"DELETED BY", "client", STYLE_TEXT, -16}, prefix, {0}};
	describe_table(text, columns, json_object_get(requests, "prefixes"));
	describe_table(text, columns, json_object_get(requests, "clients"));
	describe_table(text, deleter_columns, json_object_get(requests, "deleters"));
}
