// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/mariadb/bootstrap.h"

#include "sync/mariadb/database.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define CHUNK_ROWS 500
#define FIRST_CHUNK_ROWS 8
#define CHUNK_BYTES (4 * MEBIBYTE)
#define PRIMARY_COLUMN_LIMIT 32

struct scan {
	struct queues *queues;
	const struct rule *rule;
	struct database database;
	size_t primary_count;
	char primary_names[PRIMARY_COLUMN_LIMIT][NAME_LEN + 1];
	struct buffer sql; // the next chunk's query
	size_t select_bytes; // of `sql`, up to its WHERE; this part never changes
	struct collector collector;
	uint64_t rows;
	uint64_t expected_rows;
	uint64_t widest_row_bytes; // in the last chunk
	struct log_limit reports;
};

// The fields of the query in find_primary_key().
enum key_field {
	KEY_NAME,
	KEY_IS_TEXT,
	KEY_IS_NUMERIC,
	KEY_CHARSET,
	KEY_CARDINALITY,
};

static int find_primary_key(struct scan *scan, struct error *error) {
	sql_append_about_table(
		&scan->sql,
		"SELECT column_name, data_type RLIKE 'char|binary|text|blob', data_type "
		"RLIKE 'int|decimal|enum|set|bit|year', IFNULL(character_set_name, "
		"'binary'), cardinality FROM (SELECT * FROM information_schema.statistics",
		scan->rule, " AND index_name = 'PRIMARY') s");
	sql_append_about_table(&scan->sql, " JOIN (SELECT * FROM information_schema.columns",
			       scan->rule, ") c USING (column_name) ORDER BY seq_in_index");
	int status = database_query(&scan->database, buffer_span(&scan->sql), error);
	if (status == 0 && scan->database.row == NULL)
		return error_set(error, -EAGAIN, "%s has no primary key",
				 scan->rule->qualified_table);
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
static void build_select(struct scan *scan) {
	struct buffer *sql = &scan->sql;
	buffer_truncate(sql, 0);
	for (size_t i = 0; i < scan->rule->column_count; i++) {
		buffer_append(sql, i == 0 ? SPAN("SELECT ") : SPAN(", "));
		sql_append_name(sql, scan->rule->columns[i]);
	}
	for (MYSQL_ROW key; (key = scan->database.row) != NULL;
	     database_next_row(&scan->database)) {
		if (scan->primary_count == PRIMARY_COLUMN_LIMIT)
			break;
		snprintf(scan->primary_names[scan->primary_count++], NAME_LEN + 1, "%s",
			 key[KEY_NAME]);
		select_as_literal(sql, key);
		scan->expected_rows =
			key[KEY_CARDINALITY] ? strtoull(key[KEY_CARDINALITY], NULL, 10) : 0;
	}
	buffer_append(sql, SPAN(" FROM "));
	sql_append_table(sql, scan->rule);
	scan->select_bytes = sql->length;
}

// Writes WHERE a > 1 OR a = 1 AND b > 2. The server turns that into index ranges, which it does not
// do for (a, b) > (1, 2).
static void start_after(struct scan *scan, char *const *literals) {
	buffer_truncate(&scan->sql, scan->select_bytes);
	for (size_t last = 0; last < scan->primary_count; last++) {
		buffer_append(&scan->sql, last == 0 ? SPAN(" WHERE ") : SPAN(" OR "));
		for (size_t i = 0; i <= last; i++) {
			sql_append_name(&scan->sql, span_of(scan->primary_names[i]));
			buffer_append_format(&scan->sql, i < last ? " = %s AND " : " > %s",
					     literals[i]);
		}
	}
}

static int queue_row(struct scan *scan, struct error *error) {
	const unsigned long *lengths = mysql_fetch_lengths(scan->database.result);
	struct span row[RULE_COLUMN_LIMIT];
	uint64_t bytes = 0;
	for (size_t i = 0; i < scan->rule->column_count; i++) {
		row[i] = (struct span){scan->database.row[i], lengths[i]};
		bytes += lengths[i];
	}
	scan->widest_row_bytes = MAX(scan->widest_row_bytes, bytes);
	buffer_truncate(&scan->collector.changes, 0);
	rule_apply(scan->rule, NULL, row, &scan->collector);
	scan->rows++;
	scan->queues->counters.bootstrap_rows_total++;
	return queues_add(scan->queues, buffer_span(&scan->collector.changes), NULL, false, error);
}

// A chunk is held in memory whole, and its rows must be stored within seconds of the query. So it
// has fewer rows if they are wide, and no more than bootstrap-rate allows in a tenth of a second.
static uint64_t chunk_rows(const struct scan *scan) {
	uint64_t fitting = scan->rows == 0 ? FIRST_CHUNK_ROWS
					   : howmany(CHUNK_BYTES, MAX(scan->widest_row_bytes, 1));
	uint64_t paced = howmany(scan->rule->bootstrap_rate, 10);
	return MIN(fitting, MIN(paced, CHUNK_ROWS));
}

// Returns 1 if the table may have more rows.
static int queue_chunk(struct scan *scan, struct error *error) {
	uint64_t limit = chunk_rows(scan), count = 0;
	scan->widest_row_bytes = 0;
	for (size_t i = 0; i < scan->primary_count; i++) {
		buffer_append(&scan->sql, i == 0 ? SPAN(" ORDER BY ") : SPAN(", "));
		sql_append_name(&scan->sql, span_of(scan->primary_names[i]));
	}
	buffer_append_format(&scan->sql, " LIMIT %" PRIu64, limit);
	scan->collector.read_ms = clock_steady_ms();
	int status = database_query(&scan->database, buffer_span(&scan->sql), error);
	for (; scan->database.row != NULL; database_next_row(&scan->database)) {
		status = queue_row(scan, error);
		if (status < 0)
			break;
		if (++count == limit)
			start_after(scan, scan->database.row + scan->rule->column_count);
	}
	return status < 0 ? status : count == limit;
}

static void show_progress(struct scan *scan) {
	uint64_t percent = MIN(100 * scan->rows / MAX(scan->expected_rows, 1), 99);
	scan->queues->counters.bootstrap_percent = percent;
	if (log_limit_allows(&scan->reports))
		log_info("%s: scanned %" PRIu64 " of about %" PRIu64 " rows (%" PRIu64 "%%)",
			 scan->rule->name, scan->rows, MAX(scan->expected_rows, scan->rows),
			 percent);
}

static int queue_table(struct scan *scan, struct error *error) {
	build_select(scan);
	for (int more = 1; more;) {
		uint64_t rows_before = scan->rows;
		queues_set_chunk_open(scan->queues, true);
		more = queue_chunk(scan, error);
		queues_set_chunk_open(scan->queues, false);
		if (more < 0)
			return more;
		show_progress(scan);
		uint64_t due_ms = scan->collector.read_ms +
				  (scan->rows - rows_before) * 1000 / scan->rule->bootstrap_rate;
		uint64_t now_ms = clock_steady_ms();
		if (!sleep_unless_shutdown(&scan->queues->shutdown, MAX(due_ms, now_ms) - now_ms))
			return -ECANCELED;
	}
	return queues_await_scan(scan->queues);
}

int bootstrap_scan(struct queues *queues, const struct rule *rule, struct error *error) {
	struct scan scan = {queues, rule, .sql = buffer_growing(16 * MEBIBYTE),
			    .collector = collector_make(&queues->counters)};
	scan.collector.is_scan = true;
	uint64_t start_ms = clock_steady_ms();
	int status = database_open(&scan.database, &queues->settings->mariadb, error);
	if (status == 0)
		status = find_primary_key(&scan, error);
	if (status == 0)
		status = queue_table(&scan, error);
	uint64_t took_ms = clock_steady_ms() - start_ms;
	if (status == 0)
		log_info("%s: scan finished: %" PRIu64 " rows in %.1f s", rule->name, scan.rows,
			 (double)took_ms / 1000);
	if (rule->bootstrap_period_s != 0 && took_ms > rule->bootstrap_period_s * 1000)
		log_warning("%s: a scan outlasts bootstrap-period; raise that or bootstrap-rate",
			    rule->name);
	database_close(&scan.database);
	buffer_free(&scan.sql);
	collector_free(&scan.collector);
	return status;
}
