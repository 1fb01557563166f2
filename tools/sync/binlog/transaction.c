// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/transaction.h"

#include "sync/binlog/statement.h"

// What EXECUTE_LOAD_QUERY has after the fields that it shares with QUERY.
#define LOAD_FIELD_BYTES 13

static void keep_xid(struct transaction *transaction, struct span xid) {
	memset(transaction->xid, 0, sizeof(transaction->xid));
	memcpy(transaction->xid, xid.data, MIN(xid.length, sizeof(transaction->xid)));
}

static void read_mariadb_gtid(struct transaction *transaction, struct log_event *event) {
	struct cursor *body = &event->body;
	transaction->gtid.server_id = event->server_id;
	transaction->gtid.sequence = cursor_le(body, 8);
	transaction->gtid.partition = (uint32_t)cursor_le(body, 4);
	uint64_t flags = cursor_le(body, 1);
	cursor_take(body, flags & FL_GROUP_COMMIT_ID ? 8 : 0);
	transaction->prepares_xa = flags & FL_PREPARED_XA;
	transaction->completes_xa = flags & FL_COMPLETED_XA;
	transaction->is_one_statement = flags & FL_STANDALONE;
	if (transaction->prepares_xa || transaction->completes_xa) {
		struct cursor lengths = *body;
		cursor_take(&lengths, 4); // format id
		uint64_t global_bytes = cursor_le(&lengths, 1);
		keep_xid(transaction, cursor_take(body, 6 + global_bytes + cursor_le(&lengths, 1)));
	}
}

static void read_mysql_gtid(struct commit_id *gtid, struct cursor *body) {
	cursor_take(body, 1); // flags
	struct span uuid = cursor_take(body, sizeof(gtid->origin.uuid));
	memcpy(gtid->origin.uuid, uuid.data, uuid.length);
	gtid->sequence = cursor_le(body, 8);
}

// The low bits of the first byte count the bytes that follow: a 1 for each, and then a 0.
static uint64_t take_varint(struct cursor *body) {
	uint64_t first = cursor_le(body, 1);
	unsigned more = (unsigned)__builtin_ctzll(~first);
	uint64_t rest = cursor_le(body, more);
	return more == 8 ? rest : first >> (more + 1) | rest << (7 - more);
}

// After three numbers about the format, each field has its own number before it.
static void read_tagged_gtid(struct commit_id *gtid, struct cursor *body) {
	for (size_t i = 0; i < 3; i++)
		take_varint(body);
	body->overrun |= take_varint(body) != 0;
	take_varint(body); // flags
	body->overrun |= take_varint(body) != 1;
	for (size_t i = 0; i < sizeof(gtid->origin.uuid); i++)
		gtid->origin.uuid[i] = (uint8_t)take_varint(body);
	body->overrun |= take_varint(body) != 2;
	gtid->sequence = take_varint(body) >> 1; // the lowest bit is the sign
	body->overrun |= take_varint(body) != 3;
	struct span tag = cursor_take(body, take_varint(body));
	memcpy(gtid->origin.tag, tag.data, MIN(tag.length, sizeof(gtid->origin.tag)));
}

void transaction_begin(struct transaction *transaction, struct log_event *event,
		       uint32_t server_id) {
	memset(transaction, 0, offsetof(struct transaction, collector));
	transaction->is_open = true;
	transaction->was_replicated = event->server_id != server_id;
	collector_begin(&transaction->collector, event->time_s * 1000);
	if (event->type == GTID_EVENT) {
		read_mariadb_gtid(transaction, event);
		return;
	}
	(event->type == GTID_LOG_EVENT ? read_mysql_gtid : read_tagged_gtid)(&transaction->gtid,
									     &event->body);
	transaction->gtid.first = transaction->gtid.sequence;
	transaction->is_one_statement = true; // until it says BEGIN
}

// Returns whether one of the directives is memlane:harmless.
static bool read_directives(struct transaction *transaction, const struct sync_settings *settings,
			    struct statement statement) {
	bool is_harmless = false;
	for (struct span directive; statement_take_directive(&statement, &directive);) {
		struct span verb = directive_take_word(&directive);
		if (span_equal_caseless(verb, SPAN("harmless")))
			is_harmless = true;
		else if (settings->database.has_directives)
			directive_collect(&transaction->collector, verb, directive,
					  transaction->was_replicated);
	}
	return is_harmless;
}

void transaction_take_annotation(struct transaction *transaction,
				 const struct sync_settings *settings, struct span text,
				 bool backslash_escapes) {
	// Most statements have no comment, and need not be parsed.
	if (memmem(text.data, text.length, "/*", 2) == NULL)
		return;
	struct statement statement = {.text = text, .backslash_escapes = backslash_escapes};
	statement_correct_escapes(&statement);
	read_directives(transaction, settings, statement);
}

static void check_for_unlogged_rows(struct loss *loss, const struct sync_settings *settings,
				    struct statement statement) {
	for (size_t i = 0; i < settings->rule_count; i++) {
		const struct rule *rule = settings->rules[i];
		if (statement_changes_rows(statement, rule->schema, rule->table))
			loss_note(loss, i,
				  "%.*s may have changed %s, and was logged as a statement without "
				  "its rows",
				  SPAN_FORMAT(statement_verb(statement)), rule->qualified_table);
	}
}

// A query event's status variables begin with the session's flags and its sql_mode.
static bool has_backslash_escapes(struct cursor variables, bool otherwise) {
	uint64_t code = cursor_le(&variables, 1);
	if (code == Q_FLAGS2_CODE) {
		cursor_take(&variables, 4);
		code = cursor_le(&variables, 1);
	}
	return code == Q_SQL_MODE_CODE ? !(cursor_le(&variables, 8) & MODE_NO_BACKSLASH_ESCAPES)
				       : otherwise;
}

static bool take_start(struct span *text, struct span start) {
	if (!span_starts_with(*text, start))
		return false;
	*text = span_skip(*text, start.length);
	return true;
}

// MySQL says in statements what MariaDB says in the flags of a GTID event.
static void read_mysql_marker(struct transaction *transaction, struct span text) {
	if (take_start(&text, SPAN("XA START "))) {
		transaction->prepares_xa = true;
		keep_xid(transaction, text);
	} else if (take_start(&text, SPAN("XA COMMIT ")) ||
		   take_start(&text, SPAN("XA ROLLBACK "))) {
		transaction->completes_xa = true;
		keep_xid(transaction, text);
	}
	transaction->is_one_statement &= !transaction->prepares_xa;
}

bool transaction_take_query(struct transaction *transaction, const struct sync_settings *settings,
			    struct log_event *event, bool backslash_escapes,
			    struct buffer *storage) {
	struct cursor *body = &event->body;
	cursor_take(body, 8); // thread and duration
	uint64_t schema_bytes = cursor_le(body, 1);
	cursor_take(body, 2); // error code
	uint64_t variable_bytes = cursor_le(body, 2);
	cursor_take(body, event->type == EXECUTE_LOAD_QUERY_EVENT ? LOAD_FIELD_BYTES : 0);
	struct cursor variables = cursor_over(cursor_take(body, variable_bytes));
	struct span schema = cursor_take(body, schema_bytes);
	cursor_take(body, 1); // NUL
	if (event->type == QUERY_COMPRESSED_EVENT)
		cursor_inflate(body, storage);
	struct span text = body->rest;
	if (span_equal(text, SPAN("BEGIN"))) {
		transaction->is_one_statement = false;
		return false;
	}
	if (settings->source == SOURCE_MYSQL)
		read_mysql_marker(transaction, text);
	struct statement statement = {text, schema,
				      has_backslash_escapes(variables, backslash_escapes)};
	// A rollback is logged only if a table without transactions has kept its part of the work.
	// The rows that were undone are then in the log too, and look like any others.
	transaction->may_be_undone |= statement_begins_with(statement, "ROLLBACK");
	transaction->rolls_back_xa |= span_starts_with(text, SPAN("XA ROLLBACK"));
	statement_correct_escapes(&statement);
	if (!read_directives(transaction, settings, statement))
		check_for_unlogged_rows(&transaction->collector.loss, settings, statement);
	return transaction->is_one_statement || span_equal(text, SPAN("COMMIT")) ||
	       span_equal(text, SPAN("ROLLBACK"));
}
