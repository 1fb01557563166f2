// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// MariaDB's binary log as a source. Connector/C opens the stream, and events.c reads its packets.

#include "common/base/clock.h"
#include "sync/mariadb/database.h"
#include "sync/mariadb/events.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <mysqld_error.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include <mariadb_rpl.h>

#define FIRST_EVENT_OFFSET 4UL
#define VISIBILITY_PAUSE_LIMIT_US 20000
#define IDLE_CHECK_MS 1000

struct binlog {
	MYSQL *stream;
	MYSQL *queries;
	struct event_reader reader;
	struct file_place visible; // readers of the database see every commit up to here
	char visible_file[NAME_MAX];
	uint64_t idle_check_ms; // when to look again at a log that sends only heartbeats
	bool was_behind; // at the last such look, with no commit read since
};

static int ask_visible(struct binlog *binlog, struct error *error) {
	MYSQL_RES *result;
	int status = database_query(
		binlog->queries, SPAN("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'"), &result, error);
	for (MYSQL_ROW row; status == 0 && (row = mysql_fetch_row(result)) != NULL;) {
		if (strcasecmp(row[0], "binlog_snapshot_file") == 0)
			snprintf(binlog->visible_file, sizeof(binlog->visible_file), "%s", row[1]);
		else
			span_to_unsigned(span_of(row[1]), &binlog->visible.offset);
	}
	binlog->visible.file_number = file_number_of(span_of(binlog->visible_file));
	mysql_free_result(result);
	return status;
}

static bool is_within(const struct file_place *place, const struct file_place *end) {
	return place->file_number != end->file_number ? place->file_number < end->file_number
						      : place->offset <= end->offset;
}

// A place in a log that has since been reset would never become visible.
static int check_place(struct binlog *binlog, struct error *error) {
	MYSQL_RES *result;
	int status = database_query(binlog->queries, SPAN("SHOW MASTER STATUS"), &result, error);
	MYSQL_ROW row = status == 0 ? mysql_fetch_row(result) : NULL;
	if (row != NULL) {
		struct file_place end = {.file_number = file_number_of(span_of(row[0]))};
		span_to_unsigned(span_of(row[1]), &end.offset);
		if (!is_within(&binlog->reader.place, &end))
			status = error_set(error, -ESTALE,
					   "the binary log was reset while it was being read");
	}
	mysql_free_result(result);
	return status;
}

// The log runs ahead of the storage engine, by whole seconds under semi-synchronous replication.
// A delete sent in between would let a reader fill the cache with the old row, for good.
static int await_visibility(struct binlog *binlog, struct error *error) {
	const struct halt *halt = binlog->reader.commit.source->dispatcher->halt;
	for (useconds_t pause_us = 0; !is_within(&binlog->reader.place, &binlog->visible);
	     pause_us = MIN(2 * pause_us + 100, VISIBILITY_PAUSE_LIMIT_US)) {
		if (pause_us > 0)
			usleep(pause_us);
		int status = halt->requested ? -ECANCELED : ask_visible(binlog, error);
		if (status == 0 && pause_us == VISIBILITY_PAUSE_LIMIT_US)
			status = check_place(binlog, error);
		if (status < 0)
			return status;
	}
	return 0;
}

// Returns 1 and the GTID position at a place in the log, or 0 if the log has no such place.
static int ask_position(struct binlog *binlog, struct file_place place, struct position *position,
			struct error *error) {
	const char *file = binlog->visible_file, *dot = strrchr(file, '.');
	char stem[2 * NAME_MAX + 1], sql[sizeof(stem) + 128];
	mysql_real_escape_string(binlog->queries, stem, file, dot != NULL ? dot - file : 0);
	snprintf(sql, sizeof(sql), "SELECT BINLOG_GTID_POS('%s.%06" PRIu64 "', %" PRIu64 ")", stem,
		 place.file_number, place.offset);
	MYSQL_RES *result;
	int status = database_query(binlog->queries, span_of(sql), &result, error);
	MYSQL_ROW row = status == 0 ? mysql_fetch_row(result) : NULL;
	if (row != NULL && row[0] != NULL)
		status = position_parse(position, SOURCE_MARIADB, span_of(row[0]));
	mysql_free_result(result);
	return status;
}

static int find_end(struct binlog *binlog, struct source *source, struct error *error) {
	int found = ask_visible(binlog, error);
	if (found == 0)
		found = ask_position(binlog, binlog->visible, &source->end, error);
	if (found == 0)
		return error_set(error, -EAGAIN, "mariadb gives no GTID position for its log");
	position_copy(&source->first, &source->end);
	position_copy(&source->after_gap, &source->end);
	return MIN(found, 0);
}

static int read_server_facts(struct binlog *binlog, struct error *error) {
	MYSQL_RES *result;
	int status = database_query(
		binlog->queries,
		SPAN("SELECT @@global.server_id, @@global.binlog_checksum <> 'NONE', "
		     "@@global.sql_mode NOT LIKE '%NO_BACKSLASH_ESCAPES%'"),
		&result, error);
	MYSQL_ROW row = status == 0 ? mysql_fetch_row(result) : NULL;
	if (row != NULL) {
		binlog->reader.commit.own_server_id = (uint32_t)strtoul(row[0], NULL, 10);
		binlog->reader.has_checksums = row[1][0] == '1';
		binlog->reader.commit.backslash_escapes = row[2][0] == '1';
	}
	mysql_free_result(result);
	return status;
}

static int binlog_connect(struct source *source, struct error *error) {
	const struct sync_settings *settings = source->dispatcher->settings;
	struct binlog *binlog = source->state = calloc(1, sizeof(*binlog));
	if (binlog == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	commit_init(&binlog->reader.commit, source);
	tables_init(&binlog->reader.tables, settings);
	binlog->reader.inflated = buffer_growing(2 * GIBIBYTE);
	int status = database_open(&binlog->queries, &settings->mariadb, error);
	if (status == 0)
		status = database_check(binlog->queries, settings, error);
	if (status == 0)
		status = find_end(binlog, source, error);
	if (status == 0)
		status = read_server_facts(binlog, error);
	return status < 0 ? status : database_open(&binlog->stream, &settings->mariadb, error);
}

// The server drops a reader when another comes with the same id.
static unsigned reader_id(const struct sync_settings *settings) {
	if (settings->mariadb.server_id != 0)
		return (unsigned)settings->mariadb.server_id;
	char identity[HOST_NAME_MAX + 1 + PATH_MAX] = "";
	gethostname(identity, HOST_NAME_MAX);
	if (realpath(settings->position_path, identity + strlen(identity)) == NULL)
		return INT32_MAX;
	return (unsigned)crc32_z(0, (const Bytef *)identity, strlen(identity)) | 1U << 31;
}

static int start_stream(struct binlog *binlog, const struct source *source, struct error *error) {
	char storage[POSITION_TEXT_BYTES + 256];
	struct buffer sql = buffer_fixed(storage, sizeof(storage));
	// Capability 4 asks for GTID events. A heartbeat, in nanoseconds, lets us notice a stop.
	buffer_append(&sql, SPAN("SET @mariadb_slave_capability = 4, @master_heartbeat_period = "
				 "100000000, @slave_connect_state = '"));
	position_format(&source->position, SOURCE_MARIADB, &sql);
	buffer_append_format(&sql, "', @master_binlog_checksum = '%s'",
			     binlog->reader.has_checksums ? "CRC32" : "NONE");
	int status = database_query(binlog->stream, buffer_span(&sql), NULL, error);
	MARIADB_RPL *request = status == 0 ? mariadb_rpl_init(binlog->stream) : NULL;
	if (request == NULL)
		return status < 0 ? status : database_failed(binlog->stream, error);
	mariadb_rpl_optionsv(request, MARIADB_RPL_SERVER_ID,
			     reader_id(source->dispatcher->settings));
	mariadb_rpl_optionsv(request, MARIADB_RPL_START, FIRST_EVENT_OFFSET);
	mariadb_rpl_optionsv(request, MARIADB_RPL_FLAGS, MARIADB_RPL_BINLOG_SEND_ANNOTATE_ROWS);
	status = mariadb_rpl_open(request) == 0 ? 0 : database_failed(binlog->stream, error);
	mariadb_rpl_close(request);
	return status;
}

// `state` has the last GTID of each domain and server. One domain can be dropped from it on
// purpose.
static bool state_holds_any(struct span state, const struct position *read) {
	while (state.length > 0) {
		struct position one;
		struct span text = {state.data, strcspn(state.data, ",")};
		state = span_skip(state, MIN(text.length + 1, state.length));
		if (!position_parse(&one, SOURCE_MARIADB, text) || one.count == 0)
			continue;
		const struct mark *last = one.marks, *mark = position_find(read, last->lane);
		if (mark != NULL && mark->origin == last->origin &&
		    mark->sequence <= last->sequence)
			return true;
	}
	return read->count == 0;
}

// After RESET MASTER the server accepts any position for its empty log, and sends a reader of the
// old one nothing but heartbeats. Returns whether the log has commits that are yet to be read.
static int check_log(struct binlog *binlog, struct error *error) {
	const struct position *read = &binlog->reader.commit.read;
	struct position end;
	MYSQL_RES *result;
	int status = database_query(binlog->queries,
				    SPAN("SELECT @@gtid_binlog_state, @@gtid_binlog_pos"), &result,
				    error);
	MYSQL_ROW row = status == 0 ? mysql_fetch_row(result) : NULL;
	if (row != NULL && !state_holds_any(span_of(row[0]), read))
		status = error_set(error, -ESTALE,
				   "the binary log no longer has the saved position: it was reset, "
				   "or is another server's");
	else if (row != NULL && position_parse(&end, SOURCE_MARIADB, span_of(row[1])))
		status = !position_covers(read, &end);
	mysql_free_result(result);
	return status;
}

static int check_idle_log(struct binlog *binlog, struct error *error) {
	if (clock_steady_ms() < binlog->idle_check_ms)
		return 0;
	int is_behind = check_log(binlog, error);
	if (is_behind > 0 && binlog->was_behind)
		return error_set(error, -EAGAIN, "mariadb has commits that it does not send");
	binlog->was_behind = is_behind > 0;
	binlog->idle_check_ms = clock_steady_ms() + IDLE_CHECK_MS;
	return MIN(is_behind, 0);
}

// An incident has no GTID, so the server sends it also to a reader that resumes far past it.
static int take_incident(struct binlog *binlog, struct error *error) {
	const struct commit *commit = &binlog->reader.commit;
	struct position before;
	int found = ask_position(binlog, binlog->reader.place, &before, error);
	if (found < 0)
		return found;
	if (found && position_covers(&commit->read, &before) &&
	    !position_covers(&before, &commit->read))
		return 0;
	error_describe(error, "the server says that it failed to log some changes");
	return dispatcher_lose_commit(commit->source->dispatcher, NULL, error);
}

static int take_packet(struct binlog *binlog, struct error *error) {
	MYSQL *stream = binlog->stream;
	struct commit *commit = &binlog->reader.commit;
	unsigned long length = mysql_net_read_packet(stream);
	if (length == packet_error && mysql_errno(stream) == ER_MASTER_FATAL_ERROR_READING_BINLOG)
		return error_set(
			error, -ESTALE,
			"the binary log no longer has what follows the saved position (%.200s)",
			mysql_error(stream));
	if (length == packet_error || length == 0 || stream->net.read_pos[0] != 0)
		return database_failed(stream, error);
	int outcome = event_read(&binlog->reader,
				 (struct span){(const char *)stream->net.read_pos + 1, length - 1},
				 error);
	if (outcome == EVENT_IDLE)
		return check_idle_log(binlog, error);
	binlog->was_behind = false;
	if (outcome == EVENT_INCIDENT)
		return take_incident(binlog, error);
	if (outcome < 0 ||
	    (outcome == EVENT_TAKEN && !(commit->is_open && commit_is_oversize(commit))))
		return outcome;
	bool has_effect = commit->harvest.changes.length > 0 || commit->is_lost ||
			  (commit->flags & FL_COMPLETED_XA);
	int status = has_effect ? await_visibility(binlog, error) : 0;
	if (status < 0)
		return status;
	commit->source->dispatcher->is_in_log = true;
	return outcome == EVENT_TAKEN ? commit_spill(commit, error) : commit_end(commit, error);
}

static int binlog_follow(struct source *source, struct error *error) {
	struct binlog *binlog = source->state;
	position_copy(&binlog->reader.commit.read, &source->position);
	int status = check_log(binlog, error);
	if (status >= 0)
		status = start_stream(binlog, source, error);
	while (status == 0 && !source->dispatcher->halt->requested)
		status = take_packet(binlog, error);
	return status;
}

static void binlog_disconnect(struct source *source) {
	struct binlog *binlog = source->state;
	if (binlog == NULL)
		return;
	mysql_close(binlog->stream);
	mysql_close(binlog->queries);
	commit_free(&binlog->reader.commit);
	tables_free(&binlog->reader.tables);
	buffer_free(&binlog->reader.inflated);
	free(binlog);
	source->state = NULL;
}

const struct source_driver mariadb_driver = {binlog_connect, binlog_follow, binlog_disconnect};
