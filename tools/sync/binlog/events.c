// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/events.h"

#include <errno.h>
#include <zlib.h>

void event_parser_init(struct event_parser *parser, const struct sync_settings *settings,
		       struct sync_counters *counters) {
	*parser = (struct event_parser){.transaction.collector = collector_make(counters),
					.rows.settings = settings};
}

void event_parser_free(struct event_parser *parser) {
	collector_free(&parser->transaction.collector);
	row_decoder_free(&parser->rows);
	payload_free(&parser->payload);
}

// The loss of a transaction is acted on when it ends, so that the position can then move past it.
static int lose(struct event_parser *parser, const struct error *cause) {
	if (!parser->transaction.is_open)
		return EVENT_LOSS;
	loss_note(&parser->transaction.collector.loss, ALL_KEYS, "%s", cause->text);
	return EVENT_TAKEN;
}

// MySQL gives an incident a GTID, and MariaDB does not.
static int read_incident(struct event_parser *parser, struct error *error) {
	error_describe(error, "the server says that it failed to log some changes");
	int outcome = lose(parser, error);
	return outcome == EVENT_TAKEN && parser->transaction.is_one_statement
		       ? EVENT_ENDS_TRANSACTION
		       : outcome;
}

// False if the event holds no rows.
static bool format_of_rows(uint8_t type, struct rows_format *format) {
	static const struct {
		uint8_t insert_type; // those of an update and a delete follow it
		struct rows_format format;
	} families[] = {
		{WRITE_ROWS_EVENT_V1, {0}},
		{WRITE_ROWS_EVENT, {.has_extra_data = true}},
		{WRITE_ROWS_COMPRESSED_EVENT_V1, {.is_compressed = true}},
	};
	*format = (struct rows_format){ROW_UPDATE, .has_extra_data = true, .is_partial = true};
	for (size_t i = 0; i < ARRAY_LENGTH(families); i++) {
		if (type < families[i].insert_type || type > families[i].insert_type + ROW_DELETE)
			continue;
		*format = families[i].format;
		format->operation = type - families[i].insert_type;
		return true;
	}
	return type == PARTIAL_UPDATE_ROWS_EVENT;
}

static bool changes_no_row(const struct log_event *event) {
	switch (event->type) {
	case STOP_EVENT:
	case INTVAR_EVENT:
	case RAND_EVENT:
	case USER_VAR_EVENT:
	case BEGIN_LOAD_QUERY_EVENT:
	case APPEND_BLOCK_EVENT:
	case DELETE_FILE_EVENT:
	case PREVIOUS_GTIDS_LOG_EVENT:
	case TRANSACTION_CONTEXT_EVENT:
	case VIEW_CHANGE_EVENT:
	case BINLOG_CHECKPOINT_EVENT:
	case GTID_LIST_EVENT:
	case START_ENCRYPTION_EVENT:
		return true;
	default:
		return event->flags & LOG_EVENT_IGNORABLE_F;
	}
}

static int read_other(struct event_parser *parser, struct log_event *event, struct error *error) {
	struct rows_format format;
	if (format_of_rows(event->type, &format)) {
		rows_read(&parser->rows, &event->body, format, &parser->transaction.collector);
		return EVENT_TAKEN;
	}
	if (changes_no_row(event))
		return EVENT_TAKEN;
	error_describe(error, "the binary log has an event of the unknown type %u", event->type);
	return lose(parser, error);
}

static int read_body(struct event_parser *parser, struct log_event *event, struct error *error) {
	const struct sync_settings *settings = parser->rows.settings;
	struct transaction *transaction = &parser->transaction;
	struct cursor *body = &event->body;
	switch (event->type) {
	case GTID_EVENT:
	case GTID_LOG_EVENT:
	case GTID_TAGGED_LOG_EVENT:
		if (transaction->is_open)
			return error_set(error, -ESTALE,
					 "the binary log has a commit without an end");
		transaction_begin(transaction, event, parser->server_id);
		return EVENT_TAKEN;
	case QUERY_EVENT:
	case QUERY_COMPRESSED_EVENT:
	case EXECUTE_LOAD_QUERY_EVENT:
		return transaction_take_query(transaction, settings, event,
					      parser->backslash_escapes, &parser->rows.inflated)
			       ? EVENT_ENDS_TRANSACTION
			       : EVENT_TAKEN;
	case ROWS_QUERY_LOG_EVENT:
	case ANNOTATE_ROWS_EVENT:
		// MySQL's begins with a length of one byte, which the text may exceed.
		cursor_take(body, event->type == ROWS_QUERY_LOG_EVENT);
		transaction_take_annotation(transaction, settings, body->rest,
					    parser->backslash_escapes);
		return EVENT_TAKEN;
	case TABLE_MAP_EVENT:
		return rows_read_table_map(&parser->rows, body, &transaction->collector)
			       ? EVENT_TAKEN
			       : error_set(error, -ENOMEM, "out of memory");
	case TRANSACTION_PAYLOAD_EVENT:
		body->overrun |= parser->in_payload || !payload_open(&parser->payload, *body);
		parser->in_payload = true;
		return EVENT_TAKEN;
	case XA_PREPARE_LOG_EVENT:
		// MySQL logs XA COMMIT ... ONE PHASE as a prepare with this byte set.
		transaction->prepares_xa &= cursor_le(body, 1) == 0;
		return EVENT_ENDS_TRANSACTION;
	case XID_EVENT:
		return EVENT_ENDS_TRANSACTION;
	case INCIDENT_EVENT:
		return read_incident(parser, error);
	case ROTATE_EVENT:
		parser->end.offset = cursor_le(body, 8);
		parser->end.file_number = file_number_of(body->rest);
		return EVENT_TAKEN;
	case FORMAT_DESCRIPTION_EVENT:
		parser->file_time_s = event->time_s;
		return EVENT_BEGINS_FILE;
	case HEARTBEAT_LOG_EVENT:
		return EVENT_HEARTBEAT;
	default:
		return read_other(parser, event, error);
	}
}

static int take_event(struct event_parser *parser, struct log_event *event, struct error *error) {
	int outcome = event->body.overrun ? 0 : read_body(parser, event, error);
	parser->in_payload &= outcome >= 0 && !event->body.overrun;
	if (event->body.overrun)
		return error_set(error, -ESTALE, "an event of type %u in the binary log is damaged",
				 event->type);
	if (outcome == EVENT_ENDS_TRANSACTION && !parser->transaction.is_open)
		return EVENT_TAKEN;
	parser->transaction.is_open &= outcome != EVENT_ENDS_TRANSACTION;
	return outcome;
}

// Each log file begins with a format description. That event always ends in four bytes for a
// checksum, and the byte before them says whether the file's events have checksums.
static bool strip_checksum(struct event_parser *parser, struct span *bytes) {
	if (bytes->length < EVENT_HEADER_BYTES + (parser->has_checksums ? CHECKSUM_BYTES : 0))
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
	struct log_event event = event_of(bytes);
	// From MariaDB 11.4 the events inside a transaction give no end. That of its GTID event
	// then stands for them, since queries see a transaction whole or not at all.
	if (event.end_offset != 0)
		parser->end.offset = event.end_offset;
	return take_event(parser, &event, error);
}

int event_parse_next(struct event_parser *parser, struct error *error) {
	struct span bytes;
	int found = payload_take_event(&parser->payload, &bytes);
	parser->in_payload = found > 0;
	if (found <= 0)
		return found == 0 && !parser->transaction.is_open
			       ? EVENT_TAKEN
			       : error_set(error, -ESTALE,
					   "a compressed transaction in the binary log is damaged");
	struct log_event event = event_of(bytes);
	return take_event(parser, &event, error);
}
