// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/misses.h"

#include "cli/views/figures.h"
#include "cli/views/survey.h"
#include "cli/views/table.h"

static const struct size {
	const char *member;
	const char *label;
} sizes[] = {{"half", "half"}, {"same", "now"}, {"twice", "twice"}, {"four_times", "four times"}};

void misses_describe(struct buffer *text, const char *title, const json_t *misses) {
	json_t *rows = json_array();
	double total = 0;
	const char *cause;
	json_t *count;
	json_object_foreach((json_t *)misses, cause, count) {
		json_array_append_new(rows, json_pack("{s:s,s:O}", "cause", cause, "count", count));
		total += json_number_value(count);
	}
	rows_rank(rows, weigh_by_field, "count");
	if (total > 0)
		buffer_append_format(text, "\n%s:", title);
	for (size_t i = 0; i < json_array_size(rows); i++) {
		const json_t *row = json_array_get(rows, i);
		buffer_append_format(text, " %s %s (%.0f%%)%s", field_text(row, "cause"),
				     cell_of(row, "count", STYLE_AMOUNT).text,
				     100 * field_number(row, "count") / total,
				     i + 1 < json_array_size(rows) ? "," : "\n");
	}
	json_decref(rows);
}

int sizing_read(struct remote *remote, json_t *answer, struct error *error) {
	static const struct stats_group group = {"sizing", NULL, "status"};
	return read_group_if_allowed(&group, remote, answer, "sizing", error);
}

static bool has_estimate(const json_t *sizing) {
	return strcmp(field_text(sizing, "status"), "ok") == 0;
}

static json_t *sum_of_size(const json_t *estimates, const char *member) {
	json_t *sum = sum_of_members(estimates, member);
	double gets = 0, misses = 0;
	for (size_t i = 0; i < json_array_size(estimates); i++) {
		const json_t *sizing = json_array_get(estimates, i);
		gets += field_number(sizing, "gets");
		misses += field_number(sizing, "gets") *
			  field_number(json_object_get(sizing, member), "miss_ratio");
	}
	set_share(sum, "miss_ratio", misses, gets);
	return sum;
}

json_t *sizing_sum(const json_t *parts) {
	json_t *estimates = json_array(), *sum = json_object();
	for (size_t i = 0; i < json_array_size(parts); i++) {
		json_t *sizing = json_object_get(json_array_get(parts, i), "sizing");
		if (has_estimate(sizing))
			json_array_append(estimates, sizing);
	}
	json_object_set_new(sum, "servers", json_integer((json_int_t)json_array_size(estimates)));
	for (size_t i = 0; i < ARRAY_LENGTH(sizes) && json_array_size(estimates) > 0; i++) {
		json_object_set_new(sum, "status", json_string("ok"));
		json_object_set_new(sum, sizes[i].member, sum_of_size(estimates, sizes[i].member));
	}
	json_decref(estimates);
	return sum;
}

void sizing_describe(struct buffer *text, const json_t *sizing) {
	static const struct column columns[] = {
		{"SIZE", "size", STYLE_TEXT, -10},
		{"STORE", "bytes", STYLE_BYTES, 7},
		{"MISS-RATIO", "miss_ratio", STYLE_SHARE, 11},
		{0},
	};
	if (!has_estimate(sizing))
		return;
	json_t *rows = json_array();
	for (size_t i = 0; i < ARRAY_LENGTH(sizes); i++) {
		json_t *row = json_pack("{s:s}", "size", sizes[i].label);
		json_object_update_missing(row, json_object_get(sizing, sizes[i].member));
		json_array_append_new(rows, row);
	}
	describe_table(text, columns, rows);
	json_decref(rows);
	if (json_object_get(sizing, "servers") != NULL)
		buffer_append_format(text, "Servers with enough samples for this: %.0f\n",
				     field_number(sizing, "servers"));
}
