// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/hot_keys.h"

#include "cli/views/figures.h"
#include "cli/views/table.h"

static const struct kind {
	const char *member;
	const char *rate;
	const char *rate_title;
	const char *key_title;
} kinds[] = {
	{"keys", "gets_per_second", "GETS/S", "HOT KEY"},
	{"sets", "sets_per_second", "SETS/S", "MOST SET KEY"},
	{"deletes", "deletes_per_second", "DELETES/S", "MOST DELETED KEY"},
};

int hot_keys_read(struct remote *remote, json_t *hot, struct error *error) {
	static const struct stats_group group = {"hot", "keys", "key"};
	json_t *report = json_object();
	int status = stats_group_read(&group, remote, report, error);
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_LENGTH(kinds); kind++) {
		// The reads are in the reply itself, and each kind of writes in a scope of its own.
		const json_t *scope =
			kind == kinds ? report : json_object_get(report, kind->member);
		json_t *rows = json_object_get(scope, group.rows_name);
		json_object_set(hot, kind->rate, json_object_get(scope, kind->rate));
		json_object_set_new(hot, kind->member, rows ? json_incref(rows) : json_array());
	}
	json_decref(report);
	return status;
}

// Copies of all servers' rows, the hottest first, each with its server's name.
static json_t *gather_rows(const json_t *parts, const struct kind *kind) {
	json_t *all = json_array();
	for (size_t part = 0; part < json_array_size(parts); part++) {
		const json_t *hot = json_array_get(parts, part);
		const json_t *rows = json_object_get(hot, kind->member);
		for (size_t i = 0; i < json_array_size(rows); i++) {
			json_t *row = json_copy(json_array_get(rows, i));
			json_object_set(row, "server", json_object_get(hot, "server"));
			json_array_append_new(all, row);
		}
	}
	rows_rank(all, weigh_by_field, kind->rate);
	return all;
}

static void add_kind(json_t *sum, const json_t *parts, const struct kind *kind) {
	double total = 0;
	for (size_t i = 0; i < json_array_size(parts); i++)
		total += field_number(json_array_get(parts, i), kind->rate);
	json_t *gathered = json_pack("[{s:o}]", "rows", gather_rows(parts, kind));
	json_t *rows = sum_of_rows(gathered, "rows", "key", NULL);
	json_decref(gathered);
	rows_rank(rows, weigh_by_field, kind->rate);
	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i);
		set_share(row, "share", field_number(row, kind->rate), total);
	}
	set_real(sum, kind->rate, total);
	json_object_set_new(sum, kind->member, rows);
}

json_t *hot_keys_sum(const json_t *parts) {
	json_t *sum = json_object();
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		add_kind(sum, parts, &kinds[i]);
	return sum;
}

void hot_keys_keep(json_t *hot, size_t count) {
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		rows_keep(json_object_get(hot, kinds[i].member), count);
}

void hot_keys_describe(struct buffer *text, const json_t *reads, const json_t *sets,
		       const json_t *deletes) {
	const json_t *rows[ARRAY_LENGTH(kinds)] = {reads, sets, deletes};
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
		const struct column columns[] = {
			{"SHARE", "share", STYLE_SHARE, 6},
			{kinds[i].rate_title, kinds[i].rate, STYLE_AMOUNT, 10},
			{"SERVER", "server", STYLE_TEXT, -16},
			{"LAST CLIENT", "client", STYLE_TEXT, -16},
			{kinds[i].key_title, "key", STYLE_TEXT, -1},
			{0},
		};
		describe_table(text, columns, rows[i]);
	}
}
