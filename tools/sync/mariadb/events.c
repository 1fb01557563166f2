// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/mariadb/events.h"

#include "common/base/clock.h"
#include "sync/mariadb/statement.h"

#include <errno.h>
#include <inttypes.h>
#include <memlane.h>
#include <mysql.h>

#include <mariadb_rpl.h>

#define HEADER_BYTES 19
#define CHECKSUM_BYTES 4
// What EXECUTE_LOAD_QUERY has after the fields that it shares with QUERY.
#define LOAD_FIELD_BYTES 13

struct event {
	uint64_t time_s;
	uint8_t type;
	uint32_t server_id;
	struct cursor body;
};

uint64_t file_number_of(struct span name) {
	const char *dot = memrchr(name.data, '.', name.length);
	uint64_t number = 0;
	if (dot != NULL)
		span_to_unsigned(span_skip(name, (size_t)(dot + 1 - name.data)), &number);
	return number;
}

void event_parser_init(struct event_parser *parser, const struct sync_settings *settings,
		       struct sync_counters *counters) {
	*parser = (struct event_parser){.transaction.collector = collector_make(counters),
					.rows.settings = settings};
}

void event_parser_free(struct event_parser *parser) {
	collector_free(&parser->transaction.collector);
	row_decoder_free(&parser->rows);
}

static int read_gtid(struct transaction *transaction, struct event *event, struct error *error) {
	if (transaction->is_open)
		return error_set(error, -ESTALE, "the binary log has a commit without an end");
	struct cursor *body = &event->body;
	uint64_t sequence = cursor_le(body, 8), domain = cursor_le(body, 4);
	uint64_t flags = cursor_le(body, 1);
	cursor_take(body, flags & FL_GROUP_COMMIT_ID ? 8 : 0);
	*transaction = (struct transaction){
		.is_open = true,
		.gtid = {(uint32_t)domain, event->server_id, sequence},
		.collector = transaction->collector,
		.prepares_xa = flags & FL_PREPARED_XA,
		.completes_xa = flags & FL_COMPLETED_XA,
		.is_one_statement = flags & FL_STANDALONE,
	};
	if (transaction->prepares_xa || transaction->completes_xa) {
		struct cursor lengths = *body;
		cursor_take(&lengths, 4); // format id
		uint64_t global_bytes = cursor_le(&lengths, 1);
		struct span xid = cursor_take(body, 6 + global_bytes + cursor_le(&lengths, 1));
		memcpy(transaction->xid, xid.data, MIN(xid.length, sizeof(transaction->xid)));
	}
	buffer_truncate(&transaction->collector.changes, 0);
	transaction->collector.read_ms = clock_steady_ms();
	transaction->collector.counters->source_lag_seconds =
		MAX(clock_wall_ms() / 1000, event->time_s) - event->time_s;
	return EVENT_TAKEN;
}

// A remote marker says that this region's replica may not have a write yet. Only a commit that
// reached this server by replication shows that it has, so a local one leaves the marker.
static void collect_keys(struct event_parser *parser, struct span keys, bool has_markers) {
	struct collector *collector = &parser->transaction.collector;
	bool unmark = has_markers && parser->transaction.gtid.server_id != parser->server_id;
	for (struct span key; (key = directive_take_word(&keys)).length > 0;) {
		collector_add(collector, "a comment",
			      (struct change){.kind = CHANGE_DELETE, .key = key});
		if (unmark && memlane_key_is_valid(key.data, key.length))
			collector_add(collector, "a comment",
				      (struct change){.kind = CHANGE_UNMARK, .key = key});
	}
}

// Returns whether one of the directives is memlane:harmless.
static bool read_directives(struct event_parser *parser, struct statement statement) {
	struct collector *collector = &parser->transaction.collector;
	bool comments = parser->rows.settings->mariadb.comments, is_harmless = false;
	for (struct span directive; statement_take_directive(&statement, &directive);) {
		struct span verb = directive_take_word(&directive);
		bool has_markers = span_equal_caseless(verb, SPAN("marked"));
		if (span_equal_caseless(verb, SPAN("harmless"))) {
			is_harmless = true;
		} else if (has_markers || span_equal_caseless(verb, SPAN("delete"))) {
			collect_keys(parser, comments ? directive : SPAN(""), has_markers);
		} else {
			collector->counters->illegal_keys_total++;
			if (log_limit_allows(&collector->key_warnings))
				log_warning("a comment says memlane:%.*s; expected delete, marked "
					    "or harmless",
					    (int)MIN(verb.length, 40), verb.data);
		}
	}
	return is_harmless;
}

// An annotation has the text of the statement whose row events follow it.
static void read_annotation(struct event_parser *parser, struct span text) {
	// Most statements have no comment, and need not be parsed.
	if (memmem(text.data, text.length, "/*", 2) == NULL)
		return;
	struct statement statement = {.text = text, .backslash_escapes = parser->backslash_escapes};
	statement_correct_escapes(&statement);
	read_directives(parser, statement);
}

// The loss is acted on when the transaction ends, so that the position can then move past it.
static void note_loss(struct transaction *transaction, const struct error *cause) {
	const struct commit_id *gtid = &transaction->gtid;
	transaction->is_lost = true;
	error_describe(&transaction->loss, "at %" PRIu32 "-%" PRIu32 "-%" PRIu64 ", %s",
		       gtid->partition, gtid->server_id, gtid->sequence, cause->text);
}

// No row events follow a query event, so what it does to a rule's table cannot be known.
static void check_for_unlogged_rows(struct event_parser *parser, struct statement statement) {
	const struct sync_settings *settings = parser->rows.settings;
	for (size_t i = 0; i < settings->rule_count; i++) {
		const struct rule *rule = settings->rules[i];
		if (!statement_changes_rows(statement, rule->schema, rule->table))
			continue;
		struct error cause;
		error_describe(
			&cause,
			"a statement such as TRUNCATE, or one under binlog_format=STATEMENT, "
			"changed %s and logged no rows",
			rule->qualified_table);
		note_loss(&parser->transaction, &cause);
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

static int read_query(struct event_parser *parser, struct event *event) {
	struct transaction *transaction = &parser->transaction;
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
		cursor_inflate(body, &parser->rows.inflated);
	struct span text = body->rest;
	struct statement statement = {text, schema,
				      has_backslash_escapes(variables, parser->backslash_escapes)};
	// A rollback is logged only if a table without transactions has kept its part of the work.
	// The rows that were undone are then in the log too, and look like any others.
	transaction->may_be_undone |= statement_begins_with(statement, "ROLLBACK");
	transaction->rolls_back_xa |= span_starts_with(text, SPAN("XA ROLLBACK"));
	statement_correct_escapes(&statement);
	if (!read_directives(parser, statement))
		check_for_unlogged_rows(parser, statement);
	bool is_last = transaction->is_one_statement || span_equal(text, SPAN("COMMIT")) ||
		       span_equal(text, SPAN("ROLLBACK"));
	return is_last ? EVENT_ENDS_TRANSACTION : EVENT_TAKEN;
}

static int read_body(struct event_parser *parser, struct event *event, struct error *error) {
	struct collector *collector = &parser->transaction.collector;
	struct cursor *body = &event->body;
	switch (event->type) {
	case GTID_EVENT:
		return read_gtid(&parser->transaction, event, error);
	case QUERY_EVENT:
	case QUERY_COMPRESSED_EVENT:
	case EXECUTE_LOAD_QUERY_EVENT:
		return read_query(parser, event);
	case ANNOTATE_ROWS_EVENT:
		read_annotation(parser, body->rest);
		return EVENT_TAKEN;
	case TABLE_MAP_EVENT:
		return rows_read_table_map(&parser->rows, body, error);
	case WRITE_ROWS_EVENT_V1 ... DELETE_ROWS_EVENT_V1:
		return rows_read(&parser->rows, body, event->type - WRITE_ROWS_EVENT_V1, false,
				 collector, error);
	case WRITE_ROWS_COMPRESSED_EVENT_V1 ... DELETE_ROWS_COMPRESSED_EVENT_V1:
		return rows_read(&parser->rows, body, event->type - WRITE_ROWS_COMPRESSED_EVENT_V1,
				 true, collector, error);
	case WRITE_ROWS_EVENT ... DELETE_ROWS_EVENT:
	case WRITE_ROWS_COMPRESSED_EVENT ... DELETE_ROWS_COMPRESSED_EVENT:
		return error_set(error, -ENODATA, "rows are in MySQL's format");
	case XID_EVENT:
	case XA_PREPARE_LOG_EVENT:
		return EVENT_ENDS_TRANSACTION;
	case INCIDENT_EVENT:
		return EVENT_INCIDENT;
	case ROTATE_EVENT:
		parser->end.offset = cursor_le(body, 8);
		parser->end.file_number = file_number_of(body->rest);
		return EVENT_TAKEN;
	case HEARTBEAT_LOG_EVENT:
		return EVENT_HEARTBEAT;
	default:
		return EVENT_TAKEN;
	}
}

// Each log file begins with a format description. That event always ends in four bytes for a
// checksum, and the byte before them says whether the file's events have checksums.
static bool strip_checksum(struct event_parser *parser, struct span *bytes) {
	if (bytes->length < HEADER_BYTES + (parser->has_checksums ? CHECKSUM_BYTES : 0))
		return false;
	if (bytes->data[4] == FORMAT_DESCRIPTION_EVENT) {
		parser->has_checksums = bytes->data[bytes->length - CHECKSUM_BYTES - 1] != 0;
		return true;
	}
	if (!parser->has_checksums)
		return true;
	bytes->length -= CHECKSUM_BYTES;
	struct cursor stored =
		cursor_over((struct span){bytes->data + bytes->length, CHECKSUM_BYTES});
	return crc32_z(0, (const Bytef *)bytes->data, bytes->length) ==
	       cursor_le(&stored, CHECKSUM_BYTES);
}

int event_parse(struct event_parser *parser, struct span bytes, struct error *error) {
	if (!strip_checksum(parser, &bytes))
		return error_set(error, -ESTALE, "an event of the binary log fails its checksum");
	struct event event = {.body = cursor_over(bytes)};
	event.time_s = cursor_le(&event.body, 4);
	event.type = (uint8_t)cursor_le(&event.body, 1);
	event.server_id = (uint32_t)cursor_le(&event.body, 4);
	cursor_take(&event.body, 4); // length
	parser->end.offset = cursor_le(&event.body, 4);
	cursor_take(&event.body, 2); // flags
	int outcome = read_body(parser, &event, error);
	if (event.body.overrun)
		return error_set(error, -ESTALE, "an event of type %u in the binary log is damaged",
				 event.type);
	if (outcome == -ENODATA)
		note_loss(&parser->transaction, error);
	if (outcome == -ENODATA ||
	    (outcome == EVENT_ENDS_TRANSACTION && !parser->transaction.is_open))
		return EVENT_TAKEN;
	parser->transaction.is_open &= outcome != EVENT_ENDS_TRANSACTION;
	return outcome;
}
