// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A scan goes through the primary key in short queries, so it holds no snapshot and no lock.

#include "sync/mariadb/scanner.h"

#include "common/base/clock.h"
#include "sync/mariadb/database.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define CHUNK_ROWS 500
#define FIRST_CHUNK_ROWS 8
#define CHUNK_BYTES (4 * MEBIBYTE)
#define IDLE_MS 100
#define RETRY_MS 2000
#define PRIMARY_COLUMN_LIMIT 32

struct scan {
	struct dispatcher *dispatcher;
	const struct rule *rule;
	MYSQL *database;
	MYSQL_RES *primary; // owns `names`
	size_t primary_count;
	struct span names[PRIMARY_COLUMN_LIMIT];
	struct buffer select; // the query up to its condition
	struct buffer condition; // picks the rows after the last one read
	struct buffer sql;
	struct harvest harvest;
	uint64_t rows;
	uint64_t expected_rows;
	uint64_t widest_row_bytes; // in the last chunk
	struct log_limit reports;
};

// Appends an expression by which the server writes a key column's value as SQL that compares in
// the order of the index.
static void append_literal_of(struct buffer *sql, struct span name, MYSQL_ROW facts) {
	bool is_text = facts[1][0] == '1', is_ordinal = facts[2][0] == '1';
	if (is_text)
		buffer_append_format(sql, ", CONCAT('_%s X''', HEX(", facts[3]);
	else
		buffer_append(sql, is_ordinal ? SPAN(", (0 + ") : SPAN(", QUOTE("));
	sql_append_name(sql, name);
	buffer_append(sql, is_text ? SPAN("), '''')") : SPAN(")"));
}

static int plan(struct scan *scan, struct error *error) {
	const struct rule *rule = scan->rule;
	struct buffer *sql = &scan->sql;
	buffer_append(
		sql,
		SPAN("SELECT column_name, data_type RLIKE 'char|binary|text|blob', data_type "
		     "RLIKE 'int|decimal|enum|set|bit|year', IFNULL(character_set_name, "
		     "'binary'), cardinality FROM (SELECT * FROM information_schema.statistics"));
	sql_append_table_match(sql, rule);
	buffer_append(sql, SPAN(" AND index_name = 'PRIMARY') s JOIN (SELECT * FROM "
				"information_schema.columns"));
	sql_append_table_match(sql, rule);
	buffer_append(sql, SPAN(") c USING (column_name) ORDER BY seq_in_index"));
	int status = database_query(scan->database, buffer_span(sql), &scan->primary, error);
	for (size_t i = 0; i < rule->columns.count; i++) {
		buffer_append(&scan->select, i == 0 ? SPAN("SELECT ") : SPAN(", "));
		sql_append_name(&scan->select, rule->columns.names[i]);
	}
	for (MYSQL_ROW row; status == 0 && scan->primary_count < PRIMARY_COLUMN_LIMIT &&
			    (row = mysql_fetch_row(scan->primary)) != NULL;) {
		scan->names[scan->primary_count++] = span_of(row[0]);
		append_literal_of(&scan->select, span_of(row[0]), row);
		scan->expected_rows = row[4] != NULL ? strtoull(row[4], NULL, 10) : 0;
	}
	buffer_append(&scan->select, SPAN(" FROM "));
	sql_append_table(&scan->select, rule);
	if (status == 0 && scan->primary_count == 0)
		return error_set(error, -EAGAIN, "%s has no primary key", rule->qualified_table);
	return status;
}

// (a > 1) OR (a = 1 AND b > 2), which the server turns into ranges, unlike (a, b) > (1, 2).
static void continue_after(struct scan *scan, char *const *literals) {
	struct buffer *condition = &scan->condition;
	buffer_truncate(condition, 0);
	for (size_t last = 0; last < scan->primary_count; last++) {
		buffer_append(condition, last == 0 ? SPAN(" WHERE ") : SPAN(" OR "));
		for (size_t i = 0; i <= last; i++) {
			sql_append_name(condition, scan->names[i]);
			buffer_append_format(condition, i < last ? " = %s AND " : " > %s",
					     literals[i]);
		}
	}
}

static int take_row(struct scan *scan, MYSQL_ROW fields, const unsigned long *lengths,
		    struct error *error) {
	struct span row[COLUMN_SET_LIMIT];
	uint64_t bytes = 0;
	for (size_t i = 0; i < scan->rule->columns.count; i++) {
		row[i] = (struct span){fields[i], lengths[i]};
		bytes += lengths[i];
	}
	scan->widest_row_bytes = MAX(scan->widest_row_bytes, bytes);
	buffer_truncate(&scan->harvest.changes, 0);
	rule_apply_scanned(scan->rule, row, &scan->harvest);
	scan->rows++;
	scan->dispatcher->counters.bootstrap_rows_total++;
	return dispatcher_submit(scan->dispatcher, buffer_span(&scan->harvest.changes), NULL,
				 error);
}

// A chunk is held in memory whole, and must be stored within seconds, so wide rows come few at
// once.
static uint64_t chunk_rows(const struct scan *scan) {
	uint64_t fitting = scan->rows == 0 ? FIRST_CHUNK_ROWS
					   : howmany(CHUNK_BYTES, MAX(scan->widest_row_bytes, 1));
	uint64_t paced = howmany(scan->rule->bootstrap_rate, 10);
	return MIN(fitting, MIN(paced, CHUNK_ROWS));
}

// Returns 1 if there may be more.
static int take_chunk(struct scan *scan, struct error *error) {
	uint64_t limit = chunk_rows(scan), count = 0;
	scan->widest_row_bytes = 0;
	struct buffer *sql = &scan->sql;
	buffer_truncate(sql, 0);
	buffer_append(sql, buffer_span(&scan->select));
	buffer_append(sql, buffer_span(&scan->condition));
	for (size_t i = 0; i < scan->primary_count; i++) {
		buffer_append(sql, i == 0 ? SPAN(" ORDER BY ") : SPAN(", "));
		sql_append_name(sql, scan->names[i]);
	}
	buffer_append_format(sql, " LIMIT %" PRIu64, limit);
	scan->harvest.read_ms = clock_steady_ms();
	MYSQL_RES *result;
	int status = database_query(scan->database, buffer_span(sql), &result, error);
	for (MYSQL_ROW row; status == 0 && (row = mysql_fetch_row(result)) != NULL;) {
		status = take_row(scan, row, mysql_fetch_lengths(result), error);
		if (++count == limit)
			continue_after(scan, row + scan->rule->columns.count);
	}
	mysql_free_result(result);
	return status < 0 ? status : count == limit;
}

static void show_progress(struct scan *scan) {
	uint64_t percent = MIN(100 * scan->rows / MAX(scan->expected_rows, 1), 99);
	scan->dispatcher->counters.bootstrap_percent = percent;
	if (log_limit_allows(&scan->reports))
		log_info("%s: scanned %" PRIu64 " of about %" PRIu64 " rows (%" PRIu64 "%%)",
			 scan->rule->name, scan->rows, MAX(scan->expected_rows, scan->rows),
			 percent);
}

// Waits until each server that is up has had what is queued for it now.
static int await_delivery(struct dispatcher *dispatcher) {
	pthread_mutex_lock(&dispatcher->lock);
	for (size_t i = 0; i < dispatcher->count; i++) {
		struct destination *destination = &dispatcher->destinations[i];
		for (uint64_t ticket = destination->queued; destination->settled < ticket &&
							    !destination->is_down &&
							    !dispatcher->halt->requested;)
			pthread_cond_wait(&dispatcher->room, &dispatcher->lock);
		destination->lacks_rows |= destination->is_down;
	}
	pthread_mutex_unlock(&dispatcher->lock);
	return dispatcher->halt->requested ? -ECANCELED : 0;
}

static int take_chunks(struct scan *scan, struct error *error) {
	for (int more = 1; more;) {
		uint64_t rows_before = scan->rows;
		dispatcher_begin_rows(scan->dispatcher);
		more = take_chunk(scan, error);
		dispatcher_end_rows(scan->dispatcher);
		if (more < 0)
			return more;
		show_progress(scan);
		uint64_t due_ms = scan->harvest.read_ms +
				  (scan->rows - rows_before) * 1000 / scan->rule->bootstrap_rate;
		uint64_t now_ms = clock_steady_ms();
		if (!halt_sleep(scan->dispatcher->halt, MAX(due_ms, now_ms) - now_ms))
			return -ECANCELED;
	}
	return await_delivery(scan->dispatcher);
}

static int scan_table(struct dispatcher *dispatcher, const struct rule *rule, struct error *error) {
	struct buffer empty = buffer_growing(16 * MEBIBYTE);
	struct scan scan = {dispatcher,      rule,
			    .select = empty, .condition = empty,
			    .sql = empty,    .harvest = harvest_start(&dispatcher->counters)};
	uint64_t start_ms = clock_steady_ms();
	int status = database_open(&scan.database, &dispatcher->settings->mariadb, error);
	if (status == 0)
		status = plan(&scan, error);
	if (status == 0)
		status = take_chunks(&scan, error);
	uint64_t took_ms = clock_steady_ms() - start_ms;
	if (status == 0)
		log_info("%s: scan finished: %" PRIu64 " rows in %.1f s", rule->name, scan.rows,
			 (double)took_ms / 1000);
	if (rule->bootstrap_period_s != 0 && took_ms > rule->bootstrap_period_s * 1000)
		log_warning("%s: a scan outlasts bootstrap-period; raise that or bootstrap-rate",
			    rule->name);
	mysql_free_result(scan.primary);
	mysql_close(scan.database);
	buffer_free(&scan.select);
	buffer_free(&scan.condition);
	buffer_free(&scan.sql);
	harvest_free(&scan.harvest);
	return status;
}

static bool is_due(const struct ledger *ledger, size_t index) {
	const struct rule *rule = ledger->dispatcher->settings->rules[index];
	const struct scan_record *last = &ledger->scans[index];
	return rule->bootstrap &&
	       (last->started_s == 0 || last->epoch != ledger->dispatcher->scan_epoch ||
		(rule->bootstrap_period_s != 0 &&
		 clock_wall_ms() / 1000 - last->started_s >= rule->bootstrap_period_s));
}

bool scanner_has_work(const struct scanner *scanner) {
	for (size_t i = 0; i < scanner->ledger->dispatcher->settings->rule_count; i++)
		if (is_due(scanner->ledger, i))
			return true;
	return false;
}

static void scan_if_due(struct ledger *ledger, size_t index) {
	struct dispatcher *dispatcher = ledger->dispatcher;
	const struct rule *rule = dispatcher->settings->rules[index];
	pthread_mutex_lock(&dispatcher->lock);
	bool due = is_due(ledger, index) && dispatcher->is_in_log;
	struct scan_record record = {clock_wall_ms() / 1000, dispatcher->scan_epoch};
	pthread_mutex_unlock(&dispatcher->lock);
	if (!due)
		return;
	struct error error;
	int status = scan_table(dispatcher, rule, &error);
	if (status < 0 && status != -ECANCELED) {
		log_warning("%s: the scan failed and will start again: %s", rule->name, error.text);
		halt_sleep(dispatcher->halt, RETRY_MS);
	}
	if (status < 0)
		return;
	pthread_mutex_lock(&dispatcher->lock);
	ledger->scans[index] = record;
	pthread_mutex_unlock(&dispatcher->lock);
	dispatcher->counters.bootstrap_scans_total++;
	dispatcher->counters.bootstrap_percent = 100;
}

void scanner_run(struct scanner *scanner) {
	const struct dispatcher *dispatcher = scanner->ledger->dispatcher;
	while (halt_sleep(dispatcher->halt, IDLE_MS))
		for (size_t i = 0; i < dispatcher->settings->rule_count; i++)
			scan_if_due(scanner->ledger, i);
}
