// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/mariadb/events.h"

#include "common/base/clock.h"

#include <errno.h>
#include <mysql.h>
#include <zlib.h>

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

// Under log_bin_compress, a byte gives the width of the length, and zlib's data follows that.
static struct span take_inflated(struct event_reader *reader, struct cursor *body) {
	uLongf length = cursor_big(body, cursor_little(body, 1) & 7);
	buffer_truncate(&reader->inflated, 0);
	char *target = buffer_extend(&reader->inflated, MAX(length, 1));
	if (target != NULL && uncompress((Bytef *)target, &length, (const Bytef *)body->rest.data,
					 body->rest.length) == Z_OK)
		return (struct span){target, length};
	body->overrun = true;
	return SPAN("");
}

static int read_gtid(struct event_reader *reader, struct event *event, struct error *error) {
	struct cursor *body = &event->body;
	struct mark mark = {.origin = event->server_id, .sequence = cursor_little(body, 8)};
	mark.lane = (uint32_t)cursor_little(body, 4);
	uint8_t flags = (uint8_t)cursor_little(body, 1);
	cursor_take(body, flags & FL_GROUP_COMMIT_ID ? 8 : 0);
	struct span xid = SPAN("");
	if (flags & (FL_PREPARED_XA | FL_COMPLETED_XA)) {
		struct cursor lengths = *body;
		cursor_take(&lengths, 4);
		uint64_t global_bytes = cursor_little(&lengths, 1);
		xid = cursor_take(body, 6 + global_bytes + cursor_little(&lengths, 1));
	}
	if (reader->commit.is_open)
		return error_set(error, -ESTALE, "the binary log has a commit without an end");
	commit_begin(&reader->commit, mark, flags, xid);
	reader->commit.source->dispatcher->counters.source_lag_seconds =
		MAX(clock_wall_ms() / 1000, event->time_s) - event->time_s;
	return EVENT_TAKEN;
}

// The session's flags and its sql_mode are the first two of a query's variables.
static bool has_backslash_escapes(struct cursor variables, bool otherwise) {
	uint64_t code = cursor_little(&variables, 1);
	if (code == Q_FLAGS2_CODE) {
		cursor_take(&variables, 4);
		code = cursor_little(&variables, 1);
	}
	return code == Q_SQL_MODE_CODE ? !(cursor_little(&variables, 8) & MODE_NO_BACKSLASH_ESCAPES)
				       : otherwise;
}

static int read_query(struct event_reader *reader, struct event *event) {
	struct commit *commit = &reader->commit;
	struct cursor *body = &event->body;
	cursor_take(body, 8); // thread and duration
	uint64_t schema_bytes = cursor_little(body, 1);
	cursor_take(body, 2); // error code
	uint64_t variable_bytes = cursor_little(body, 2);
	cursor_take(body, event->type == EXECUTE_LOAD_QUERY_EVENT ? LOAD_FIELD_BYTES : 0);
	struct statement statement = {
		.backslash_escapes = has_backslash_escapes(
			cursor_over(cursor_take(body, variable_bytes)), commit->backslash_escapes),
	};
	statement.schema = cursor_take(body, schema_bytes);
	cursor_take(body, 1);
	statement.text =
		event->type == QUERY_COMPRESSED_EVENT ? take_inflated(reader, body) : body->rest;
	// A rollback is logged when a table without transactions kept its part of the work.
	commit->is_doubtful |= statement_begins_with(statement, "ROLLBACK");
	commit->is_rolled_back |= span_starts_with(statement.text, SPAN("XA ROLLBACK"));
	commit_read_statement(commit, statement, true);
	return (commit->flags & FL_STANDALONE) || span_equal(statement.text, SPAN("COMMIT")) ||
			       span_equal(statement.text, SPAN("ROLLBACK"))
		       ? EVENT_ENDS_COMMIT
		       : EVENT_TAKEN;
}

// A loss belongs to its commit, and is dealt with when that ends.
static int note_loss(struct event_reader *reader, int status, const struct error *error) {
	if (status != -ENODATA)
		return status;
	commit_lose(&reader->commit, error);
	return EVENT_TAKEN;
}

static int read_rows(struct event_reader *reader, struct event *event, struct error *error) {
	bool compressed = event->type >= WRITE_ROWS_COMPRESSED_EVENT_V1;
	struct rows_header header = rows_header_take(
		&event->body,
		event->type - (compressed ? WRITE_ROWS_COMPRESSED_EVENT_V1 : WRITE_ROWS_EVENT_V1));
	int status = EVENT_TAKEN;
	if (tables_watch(&reader->tables, header.table_id))
		status = tables_harvest(&reader->tables, &header,
					compressed ? take_inflated(reader, &event->body)
						   : event->body.rest,
					&reader->commit.harvest, error);
	if (header.ends_statement)
		tables_end_statement(&reader->tables);
	return note_loss(reader, status, error);
}

static int read_body(struct event_reader *reader, struct event *event, struct error *error) {
	struct commit *commit = &reader->commit;
	switch (event->type) {
	case GTID_EVENT:
		return read_gtid(reader, event, error);
	case QUERY_EVENT:
	case QUERY_COMPRESSED_EVENT:
	case EXECUTE_LOAD_QUERY_EVENT:
		return read_query(reader, event);
	case ANNOTATE_ROWS_EVENT:
		commit_read_statement(
			commit,
			(struct statement){event->body.rest, {0}, commit->backslash_escapes},
			false);
		return EVENT_TAKEN;
	case TABLE_MAP_EVENT:
		return note_loss(reader, tables_map(&reader->tables, event->body.rest, error),
				 error);
	case WRITE_ROWS_EVENT_V1 ... DELETE_ROWS_EVENT_V1:
	case WRITE_ROWS_COMPRESSED_EVENT_V1 ... DELETE_ROWS_COMPRESSED_EVENT_V1:
		return read_rows(reader, event, error);
	case WRITE_ROWS_EVENT ... DELETE_ROWS_EVENT:
	case WRITE_ROWS_COMPRESSED_EVENT ... DELETE_ROWS_COMPRESSED_EVENT:
		return note_loss(reader, error_set(error, -ENODATA, "rows are in MySQL's format"),
				 error);
	case XID_EVENT:
	case XA_PREPARE_LOG_EVENT:
		return EVENT_ENDS_COMMIT;
	case INCIDENT_EVENT:
		return EVENT_INCIDENT;
	case ROTATE_EVENT:
		reader->place.offset = cursor_little(&event->body, 8);
		reader->place.file_number = file_number_of(event->body.rest);
		return EVENT_TAKEN;
	case HEARTBEAT_LOG_EVENT:
		commit->source->dispatcher->counters.source_lag_seconds = 0;
		commit->source->dispatcher->is_in_log = true;
		return EVENT_IDLE;
	default:
		return EVENT_TAKEN;
	}
}

// A format description always ends in room for a checksum, after a byte that says if it is used.
static bool strip_checksum(struct event_reader *reader, struct span *bytes) {
	if (bytes->length < HEADER_BYTES + (reader->has_checksums ? CHECKSUM_BYTES : 0))
		return false;
	if (bytes->data[4] == FORMAT_DESCRIPTION_EVENT) {
		reader->has_checksums = bytes->data[bytes->length - CHECKSUM_BYTES - 1] != 0;
		return true;
	}
	if (!reader->has_checksums)
		return true;
	bytes->length -= CHECKSUM_BYTES;
	struct cursor stored =
		cursor_over((struct span){bytes->data + bytes->length, CHECKSUM_BYTES});
	return crc32_z(0, (const Bytef *)bytes->data, bytes->length) ==
	       cursor_little(&stored, CHECKSUM_BYTES);
}

int event_read(struct event_reader *reader, struct span bytes, struct error *error) {
	if (!strip_checksum(reader, &bytes))
		return error_set(error, -ESTALE, "an event of the binary log fails its checksum");
	struct event event = {.body = cursor_over(bytes)};
	event.time_s = cursor_little(&event.body, 4);
	event.type = (uint8_t)cursor_little(&event.body, 1);
	event.server_id = (uint32_t)cursor_little(&event.body, 4);
	cursor_take(&event.body, 4); // length
	reader->place.offset = cursor_little(&event.body, 4);
	cursor_take(&event.body, 2); // flags
	int outcome = read_body(reader, &event, error);
	if (event.body.overrun)
		return error_set(error, -ESTALE, "an event of type %u in the binary log is damaged",
				 event.type);
	return outcome == EVENT_ENDS_COMMIT && !reader->commit.is_open ? EVENT_TAKEN : outcome;
}
