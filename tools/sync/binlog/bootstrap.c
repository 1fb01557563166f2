// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/bootstrap.h"

#include "sync/binlog/database.h"
#include "sync/delivery/scan.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define PRIMARY_COLUMN_LIMIT 32

struct reader {
	const struct rule *rule;
	struct database database;
	size_t primary_count;
	char primary_names[PRIMARY_COLUMN_LIMIT][NAME_LEN + 1];
	struct buffer sql; // the next chunk's query
	size_t select_bytes; // of `sql`, up to its WHERE; this part never changes
	uint64_t expected_rows;
};

// The fields of the query in find_primary_key().
enum key_field {
	KEY_NAME,
	KEY_IS_TEXT,
	KEY_IS_NUMERIC,
	KEY_CHARSET,
	KEY_CARDINALITY,
};

static int find_primary_key(struct reader *reader, struct error *error) {
	sql_append_about_table(
		&reader->sql,
		"SELECT column_name, data_type RLIKE 'char|binary|text|blob', data_type "
		"RLIKE 'int|decimal|enum|set|bit|year', IFNULL(character_set_name, "
		"'binary'), cardinality FROM (SELECT * FROM information_schema.statistics",
		reader->rule, " AND index_name = 'PRIMARY') s");
	sql_append_about_table(&reader->sql, " JOIN (SELECT * FROM information_schema.columns",
			       reader->rule, ") c USING (column_name) ORDER BY seq_in_index");
	int status = database_query(&reader->database, buffer_span(&reader->sql), error);
	if (status == 0 && reader->database.row == NULL)
		return error_set(error, -EAGAIN, "%s has no primary key",
				 reader->rule->qualified_table);
	return status;
}

// Has the server write a key column's value as an SQL literal, which the next chunk's query can
// start after. The literal must compare in the index's order: an ENUM by number, for example.
static void select_as_literal(struct buffer *sql, MYSQL_ROW key) {
	bool is_text = key[KEY_IS_TEXT][0] == '1';
	if (is_text)
		buffer_append_format(sql, ", CONCAT('_%s X''', HEX(", key[KEY_CHARSET]);
	else
		buffer_append(sql,
			      key[KEY_IS_NUMERIC][0] == '1' ? SPAN(", (0 + ") : SPAN(", QUOTE("));
	sql_append_name(sql, span_of(key[KEY_NAME]));
	buffer_append(sql, is_text ? SPAN("), '''')") : SPAN(")"));
}

// Selects the rule's columns, and then those of the primary key, from find_primary_key()'s rows.
static void build_select(struct reader *reader) {
	struct buffer *sql = &reader->sql;
	buffer_truncate(sql, 0);
	for (size_t i = 0; i < reader->rule->column_count; i++) {
		buffer_append(sql, i == 0 ? SPAN("SELECT ") : SPAN(", "));
		sql_append_name(sql, reader->rule->columns[i]);
	}
	for (MYSQL_ROW key; (key = reader->database.row) != NULL;
	     database_next_row(&reader->database)) {
		if (reader->primary_count == PRIMARY_COLUMN_LIMIT)
			break;
		snprintf(reader->primary_names[reader->primary_count++], NAME_LEN + 1, "%s",
			 key[KEY_NAME]);
		select_as_literal(sql, key);
		reader->expected_rows =
			key[KEY_CARDINALITY] ? strtoull(key[KEY_CARDINALITY], NULL, 10) : 0;
	}
	buffer_append(sql, SPAN(" FROM "));
	sql_append_table(sql, reader->rule);
	reader->select_bytes = sql->length;
}

// Writes WHERE a > 1 OR a = 1 AND b > 2. The server turns that into index ranges, which it does not
// do for (a, b) > (1, 2).
static void start_after(struct reader *reader, char *const *literals) {
	buffer_truncate(&reader->sql, reader->select_bytes);
	for (size_t last = 0; last < reader->primary_count; last++) {
		buffer_append(&reader->sql, last == 0 ? SPAN(" WHERE ") : SPAN(" OR "));
		for (size_t i = 0; i <= last; i++) {
			sql_append_name(&reader->sql, span_of(reader->primary_names[i]));
			buffer_append_format(&reader->sql, i < last ? " = %s AND " : " > %s",
					     literals[i]);
		}
	}
}

static int read_chunk(void *context, struct scan *scan, uint64_t limit, struct error *error) {
	struct reader *reader = context;
	struct database *database = &reader->database;
	for (size_t i = 0; i < reader->primary_count; i++) {
		buffer_append(&reader->sql, i == 0 ? SPAN(" ORDER BY ") : SPAN(", "));
		sql_append_name(&reader->sql, span_of(reader->primary_names[i]));
	}
	buffer_append_format(&reader->sql, " LIMIT %" PRIu64, limit);
	int status = database_query(database, buffer_span(&reader->sql), error);
	for (uint64_t count = 1; status == 0 && database->row != NULL;
	     database_next_row(database)) {
		const unsigned long *lengths = mysql_fetch_lengths(database->result);
		struct span row[RULE_COLUMN_LIMIT];
		for (size_t i = 0; i < reader->rule->column_count; i++)
			row[i] = (struct span){database->row[i], lengths[i]};
		status = scan_add_row(scan, row, error);
		if (count++ == limit)
			start_after(reader, database->row + reader->rule->column_count);
	}
	return status;
}

int bootstrap_scan(struct queues *queues, const struct rule *rule, struct error *error) {
	struct reader reader = {rule, .sql = buffer_growing(16 * MEBIBYTE)};
	int status = database_open(&reader.database, queues->settings, error);
	if (status == 0)
		status = find_primary_key(&reader, error);
	if (status == 0) {
		build_select(&reader);
		status = scan_table(queues, rule, reader.expected_rows, read_chunk, &reader, error);
	}
	database_close(&reader.database);
	buffer_free(&reader.sql);
	return status;
}
