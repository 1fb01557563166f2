// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/mark.h"

#include "sync/binlog/stream.h"
#include "sync/delivery/source.h"

#include <limits.h>
#include <zlib.h>

enum mark_number {
	MARK_SERVER_ID,
	MARK_FILE_NUMBER,
	MARK_FILE_TIME_S,
	MARK_EVENT_OFFSET, // 0 if no transaction of the file has been read
	MARK_EVENT_HASH,
	MARK_IS_DURABLE,
};

struct search {
	const uint64_t *mark;
	char file[PATH_MAX];
	uint64_t later_files; // than the one that is being read
	bool is_mariadb;
	bool checks_for_crash;
	bool has_found_file, has_found_event;
	bool has_found_gtid; // from which the stream will go on
	bool has_found_incident; // since the last GTID
	bool last_ends_file;
};

// The CRC of bytes that end in their own CRC is always the same, so that is left out.
static uint64_t hash_of(struct span event) {
	return crc32_z(0, (const Bytef *)event.data,
		       event.length - MIN(event.length, CHECKSUM_BYTES));
}

void mark_file(struct log_mark *mark, const struct event_parser *parser) {
	struct log_mark file = {{parser->server_id, parser->end.file_number, parser->file_time_s}};
	if (memcmp(mark, &file, MARK_EVENT_OFFSET * sizeof(file.numbers[0])) != 0)
		*mark = file;
	mark->numbers[MARK_IS_DURABLE] = parser->is_durable;
}

void mark_event(struct log_mark *mark, const struct event_parser *parser, struct span event) {
	uint64_t end_offset = event_of(event).end_offset;
	mark_file(mark, parser);
	if (end_offset <= event.length)
		return;
	mark->numbers[MARK_EVENT_OFFSET] = end_offset - event.length;
	mark->numbers[MARK_EVENT_HASH] = hash_of(event);
}

static int report_other_log(struct error *error) {
	return error_set(error, SOURCE_OTHER_LOG,
			 "the binary log no longer has the last event that was read: it was reset "
			 "or cut short");
}

static int report_crash(struct error *error) {
	return error_set(error, SOURCE_OTHER_LOG,
			 "the server crashed, and did not sync each commit, so its log and its "
			 "tables may differ");
}

// Returns 1 if the log has the marked file, or 0 if that was purged.
static int find_file(struct search *search, struct database *queries, struct error *error) {
	uint64_t marked = search->mark[MARK_FILE_NUMBER], last = 0;
	int status = database_query(queries, SPAN("SHOW BINARY LOGS"), error);
	for (; queries->row != NULL; database_next_row(queries)) {
		last = file_number_of(span_of(queries->row[0]));
		if (last == marked)
			snprintf(search->file, sizeof(search->file), "%s", queries->row[0]);
	}
	if (status < 0 || last < marked)
		return status < 0 ? status : report_other_log(error);
	search->later_files = last - marked;
	return search->file[0] != '\0';
}

// A server that stops or turns to a new file says so in the last event of the old one, and one that
// crashes does not. MariaDB's stream begins in the last file that it can, so it would leave out an
// incident that no commit of its own file follows.
static int turn_to_next_file(struct search *search, struct error *error) {
	if (search->checks_for_crash && !search->last_ends_file)
		return report_crash(error);
	if (search->has_found_incident)
		return error_set(error, SOURCE_OTHER_LOG,
				 "the server says that it failed to log some changes");
	search->later_files--;
	search->last_ends_file = false;
	return 0;
}

static bool is_over(const struct search *search) {
	bool checks_for_incident = search->is_mariadb && !search->has_found_gtid;
	return search->has_found_event &&
	       (search->later_files == 0 || !(search->checks_for_crash || checks_for_incident));
}

static int take_event(struct search *search, struct span bytes, struct error *error) {
	struct log_event event = event_of(bytes);
	if (event.type == FORMAT_DESCRIPTION_EVENT && !search->has_found_file) {
		search->has_found_file = true;
		search->has_found_event = search->mark[MARK_EVENT_OFFSET] == 0;
		return event.time_s == search->mark[MARK_FILE_TIME_S] ? 0 : report_other_log(error);
	}
	if (event.time_s == 0 || event.type == START_ENCRYPTION_EVENT)
		return 0;
	if (!search->has_found_event) {
		search->has_found_event = true;
		return hash_of(bytes) == search->mark[MARK_EVENT_HASH] ? 0
								       : report_other_log(error);
	}
	if (event.type == FORMAT_DESCRIPTION_EVENT)
		return turn_to_next_file(search, error);
	if (event.type == GTID_EVENT || event.type == GTID_LOG_EVENT ||
	    event.type == GTID_TAGGED_LOG_EVENT) {
		search->has_found_gtid = search->mark[MARK_EVENT_OFFSET] != 0;
		search->has_found_incident = false;
	}
	search->has_found_incident |= event.type == INCIDENT_EVENT && search->is_mariadb;
	search->last_ends_file = event.type == STOP_EVENT || event.type == ROTATE_EVENT;
	return 0;
}

static int search_log(struct search *search, struct database *stream, struct error *error) {
	int status = 0;
	while (status == 0 && !is_over(search)) {
		struct span event;
		status = stream_take_event(stream, &event, error);
		if (status == 0)
			status = take_event(search, event, error);
	}
	if (status == -ENOENT && search->has_found_event)
		return error_set(error, -EAGAIN, "the server ended the stream");
	if (status == -ESTALE || status == -ENOENT)
		return search->has_found_event ? report_crash(error) : report_other_log(error);
	return status < 0 ? status : 1;
}

int mark_verify(const struct log_mark *mark, const struct event_parser *parser,
		struct database *queries, struct error *error) {
	const struct sync_settings *settings = parser->rows.settings;
	struct search search = {.mark = mark->numbers,
				.is_mariadb = settings->source == SOURCE_MARIADB,
				.checks_for_crash =
					!parser->is_durable || !mark->numbers[MARK_IS_DURABLE]};
	if (search.mark[MARK_FILE_NUMBER] == 0 || search.mark[MARK_SERVER_ID] != parser->server_id)
		return 0;
	int status = find_file(&search, queries, error);
	if (status <= 0)
		return status;
	struct database stream = {0};
	status = database_open(&stream, settings, error);
	if (status == 0)
		status = stream_read_file(&stream, settings, search.file,
					  search.mark[MARK_EVENT_OFFSET], parser->has_checksums,
					  error);
	if (status == 0)
		status = search_log(&search, &stream, error);
	database_close(&stream);
	return status;
}
