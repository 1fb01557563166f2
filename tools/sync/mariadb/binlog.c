// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// MariaDB's binary log as a source. The daemon connects as a replica would. events.c parses what
// arrives, and this file queues each transaction's changes once queries can see its commit.

#include "common/base/assertions.h"
#include "common/base/span.h"
#include "sync/delivery/source.h"
#include "sync/mariadb/bootstrap.h"
#include "sync/mariadb/events.h"
#include "sync/mariadb/requirements.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <mysqld_error.h>
#include <stdlib.h>
#include <sys/queue.h>

#include <mariadb_rpl.h>

#define FIRST_EVENT_OFFSET 4UL
#define VISIBILITY_PAUSE_LIMIT_US 20000
#define IDLE_CHECK_MS 1000
// A transaction with more changes than this is queued in parts.
#define TRANSACTION_LIMIT_BYTES (64 * MEBIBYTE)

// An XA transaction that waits for its commit or rollback.
struct prepared {
	TAILQ_ENTRY(prepared) link;
	char xid[XID_LIMIT_BYTES];
	struct buffer changes;
	bool may_be_undone;
	struct position before;
};

struct binlog {
	struct source *source;
	struct database stream; // carries the log
	struct database queries;
	struct event_parser parser;
	// Prepared transactions are held only in memory, so the source's position stays before the
	// oldest of them, and a restart reads them again. `read` goes on past them.
	struct position read;
	TAILQ_HEAD(, prepared) prepared;
	struct file_position visible; // queries see every commit up to here
	char visible_file[NAME_MAX];
	uint64_t idle_check_ms; // when to look again at a log that sends only heartbeats
	bool was_behind; // at the last such look, and nothing has arrived since
};

static int query_visible(struct binlog *binlog, struct error *error) {
	int status = database_query(&binlog->queries,
				    SPAN("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'"), error);
	for (MYSQL_ROW row; (row = binlog->queries.row) != NULL;
	     database_next_row(&binlog->queries)) {
		if (strcasecmp(row[0], "binlog_snapshot_file") == 0)
			snprintf(binlog->visible_file, sizeof(binlog->visible_file), "%s", row[1]);
		else
			span_to_unsigned(span_of(row[1]), &binlog->visible.offset);
	}
	binlog->visible.file_number = file_number_of(span_of(binlog->visible_file));
	return status;
}

static bool is_past(struct file_position place, struct file_position end) {
	return place.file_number != end.file_number ? place.file_number > end.file_number
						    : place.offset > end.offset;
}

// If the log was reset after an event was read, that event's place may never become visible.
static int check_not_reset(struct binlog *binlog, struct error *error) {
	int status = database_query(&binlog->queries, SPAN("SHOW MASTER STATUS"), error);
	MYSQL_ROW row = binlog->queries.row;
	if (row != NULL &&
	    is_past(binlog->parser.end, (struct file_position){file_number_of(span_of(row[0])),
							       strtoull(row[1], NULL, 10)}))
		return error_set(error, -ESTALE,
				 "the binary log was reset while it was being read");
	return status;
}

// A commit is logged before queries can see it, by whole seconds under semi-synchronous
// replication. After a delete in between, a reader would put the old row back in the cache for
// good. So this waits until Binlog_snapshot_position has passed the last event.
static int await_visibility(struct binlog *binlog, struct error *error) {
	for (useconds_t pause_us = 0; is_past(binlog->parser.end, binlog->visible);
	     pause_us = MIN(2 * pause_us + 100, VISIBILITY_PAUSE_LIMIT_US)) {
		if (pause_us > 0)
			usleep(pause_us);
		if (binlog->source->queues->shutdown.requested)
			return -ECANCELED;
		int status = query_visible(binlog, error);
		if (status == 0 && pause_us == VISIBILITY_PAUSE_LIMIT_US)
			status = check_not_reset(binlog, error);
		if (status < 0)
			return status;
	}
	return 0;
}

// Returns 1 and the GTID position at a place in the log, or 0 if the log has no such place.
static int query_position(struct binlog *binlog, struct file_position place,
			  struct position *position, struct error *error) {
	const char *file = binlog->visible_file, *dot = strrchr(file, '.');
	char stem[2 * NAME_MAX + 1], sql[sizeof(stem) + 128];
	mysql_real_escape_string(binlog->queries.connection, stem, file,
				 dot != NULL ? dot - file : 0);
	snprintf(sql, sizeof(sql), "SELECT BINLOG_GTID_POS('%s.%06" PRIu64 "', %" PRIu64 ")", stem,
		 place.file_number, place.offset);
	int status = database_query(&binlog->queries, span_of(sql), error);
	MYSQL_ROW row = binlog->queries.row;
	return row && row[0] ? position_parse(position, SOURCE_MARIADB, span_of(row[0])) : status;
}

static int query_end(struct binlog *binlog, struct error *error) {
	struct source *source = binlog->source;
	int found = query_visible(binlog, error);
	if (found == 0)
		found = query_position(binlog, binlog->visible, &source->end, error);
	if (found == 0)
		return error_set(error, -EAGAIN, "mariadb gives no GTID position for its log");
	position_copy(&source->fallback, &source->end);
	return MIN(found, 0);
}

static int query_variables(struct binlog *binlog, struct error *error) {
	int status = database_query(
		&binlog->queries,
		SPAN("SELECT @@global.server_id, @@global.binlog_checksum <> 'NONE', "
		     "@@global.sql_mode NOT LIKE '%NO_BACKSLASH_ESCAPES%'"),
		error);
	MYSQL_ROW row = binlog->queries.row;
	if (row != NULL) {
		binlog->parser.server_id = (uint32_t)strtoul(row[0], NULL, 10);
		binlog->parser.has_checksums = row[1][0] == '1';
		binlog->parser.backslash_escapes = row[2][0] == '1';
	}
	return status;
}

static int binlog_connect(struct source *source, struct error *error) {
	const struct sync_settings *settings = source->queues->settings;
	struct binlog *binlog = source->state = calloc(1, sizeof(*binlog));
	if (binlog == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	binlog->source = source;
	TAILQ_INIT(&binlog->prepared);
	event_parser_init(&binlog->parser, settings, &source->queues->counters);
	int status = database_open(&binlog->queries, &settings->mariadb, error);
	if (status == 0)
		status = requirements_check(&binlog->queries, settings, error);
	if (status == 0)
		status = query_end(binlog, error);
	if (status == 0)
		status = query_variables(binlog, error);
	return status < 0 ? status : database_open(&binlog->stream, &settings->mariadb, error);
}

// The server drops a replica when another connects with the same id, so each daemon needs its own.
static unsigned replica_id(const struct sync_settings *settings) {
	if (settings->mariadb.server_id != 0)
		return (unsigned)settings->mariadb.server_id;
	char identity[HOST_NAME_MAX + 1 + PATH_MAX] = "";
	gethostname(identity, HOST_NAME_MAX);
	if (realpath(settings->position_path, identity + strlen(identity)) == NULL)
		return INT32_MAX;
	return (unsigned)crc32_z(0, (const Bytef *)identity, strlen(identity)) | 1U << 31;
}

static int start_stream(struct binlog *binlog, struct error *error) {
	char sql[POSITION_TEXT_BYTES + 256];
	// Capability 4 asks for GTID events. Heartbeats, 100 ms apart, end each wait for a packet,
	// so that the thread notices a shutdown.
	snprintf(sql, sizeof(sql),
		 "SET @mariadb_slave_capability = 4, @master_heartbeat_period = "
		 "100000000, @slave_connect_state = '%s', @master_binlog_checksum = '%s'",
		 position_format(&binlog->read, SOURCE_MARIADB).text,
		 binlog->parser.has_checksums ? "CRC32" : "NONE");
	int status = database_query(&binlog->stream, span_of(sql), error);
	MARIADB_RPL *request = status == 0 ? mariadb_rpl_init(binlog->stream.connection) : NULL;
	if (request == NULL)
		return status < 0 ? status : database_failed(&binlog->stream, error);
	mariadb_rpl_optionsv(request, MARIADB_RPL_SERVER_ID,
			     replica_id(binlog->source->queues->settings));
	mariadb_rpl_optionsv(request, MARIADB_RPL_START, FIRST_EVENT_OFFSET);
	mariadb_rpl_optionsv(request, MARIADB_RPL_FLAGS, MARIADB_RPL_BINLOG_SEND_ANNOTATE_ROWS);
	status = mariadb_rpl_open(request) == 0 ? 0 : database_failed(&binlog->stream, error);
	mariadb_rpl_close(request);
	return status;
}

// `state` lists the log's last GTID for each pair of domain and server. One GTID of ours that it
// covers is enough, because an operator can drop an unused domain from the state.
static bool state_covers_any(struct span state, const struct position *read) {
	while (state.length > 0) {
		struct position one;
		if (!position_parse(&one, SOURCE_MARIADB, span_take_until(&state, SPAN(","))) ||
		    one.count == 0)
			continue;
		const struct commit_id *last = one.last,
				       *ours = position_find(read, last->partition);
		if (ours && ours->server_id == last->server_id && ours->sequence <= last->sequence)
			return true;
	}
	return read->count == 0;
}

// After RESET MASTER the server accepts any position for its empty log, and sends a reader of the
// old log nothing but heartbeats. So the daemon has to ask. A reset goes unseen if the new log has
// passed our GTID by then. Returns whether the log has commits that are yet to be read.
static int check_log(struct binlog *binlog, struct error *error) {
	int status = database_query(&binlog->queries,
				    SPAN("SELECT @@gtid_binlog_state, @@gtid_binlog_pos"), error);
	MYSQL_ROW row = binlog->queries.row;
	if (row == NULL)
		return status;
	if (!state_covers_any(span_of(row[0]), &binlog->read))
		return error_set(error, -ESTALE,
				 "the binary log no longer has the saved position: it was reset, "
				 "or is another server's");
	struct position end;
	return position_parse(&end, SOURCE_MARIADB, span_of(row[1])) &&
	       !position_covers(&binlog->read, &end);
}

// A reset that keeps the GTIDs shows as commits that are never sent. Connecting again cures that.
static int take_heartbeat(struct binlog *binlog, struct error *error) {
	binlog->source->queues->counters.source_lag_seconds = 0;
	binlog->source->queues->found_position = true;
	if (clock_steady_ms() < binlog->idle_check_ms)
		return 0;
	int is_behind = check_log(binlog, error);
	if (is_behind > 0 && binlog->was_behind)
		return error_set(error, -EAGAIN, "mariadb has commits that it does not send");
	binlog->was_behind = is_behind > 0;
	binlog->idle_check_ms = clock_steady_ms() + IDLE_CHECK_MS;
	return MIN(is_behind, 0);
}

// An incident has no GTID, so the server sends it even to a reader that resumes far past it. It is
// ignored once a later commit has been read. Until there is one, each start reports it again.
static int take_incident(struct binlog *binlog, struct error *error) {
	struct position before;
	int found = query_position(binlog, binlog->parser.end, &before, error);
	if (found < 0)
		return found;
	if (found && position_covers(&binlog->read, &before) &&
	    !position_covers(&before, &binlog->read))
		return 0;
	error_describe(error, "the server says that it failed to log some changes");
	return queues_lose_commit(binlog->source->queues, NULL, error);
}

static int queue_changes(struct binlog *binlog, const struct buffer *changes, bool as_deletes,
			 struct error *error) {
	ASSERT(changes->length == 0 || !is_past(binlog->parser.end, binlog->visible));
	if (changes->overflowed)
		return error_set(error, -ENOMEM, "the changes of one commit do not fit in memory");
	return queues_add(binlog->source->queues, buffer_span(changes),
			  &binlog->parser.transaction.gtid, as_deletes, error);
}

static int prepare_xa(struct binlog *binlog, struct transaction *transaction, struct error *error) {
	struct prepared *prepared = malloc(sizeof(*prepared));
	if (prepared == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	memcpy(prepared->xid, transaction->xid, sizeof(prepared->xid));
	prepared->may_be_undone = transaction->may_be_undone;
	prepared->changes = transaction->collector.changes;
	transaction->collector.changes = buffer_growing(prepared->changes.limit);
	position_copy(&prepared->before, &binlog->read);
	TAILQ_INSERT_TAIL(&binlog->prepared, prepared, link);
	return 0;
}

static void free_prepared(struct binlog *binlog, struct prepared *prepared) {
	TAILQ_REMOVE(&binlog->prepared, prepared, link);
	buffer_free(&prepared->changes);
	free(prepared);
}

// An xid is unknown if it was prepared before the position from which this run reads. Its changes
// were then delivered by an earlier run, unless that position is a first run's or follows a gap.
static int complete_xa(struct binlog *binlog, const struct transaction *transaction,
		       struct error *error) {
	struct prepared *prepared = TAILQ_FIRST(&binlog->prepared);
	while (prepared != NULL && memcmp(prepared->xid, transaction->xid, XID_LIMIT_BYTES) != 0)
		prepared = TAILQ_NEXT(prepared, link);
	if (prepared == NULL)
		return 0;
	int status = transaction->rolls_back_xa ? 0
						: queue_changes(binlog, &prepared->changes,
								prepared->may_be_undone, error);
	if (status == 0)
		free_prepared(binlog, prepared);
	return status;
}

static int end_transaction(struct binlog *binlog, struct transaction *transaction,
			   struct error *error) {
	struct source *source = binlog->source;
	const struct buffer *changes = &transaction->collector.changes;
	bool has_effect = changes->length > 0 || transaction->is_lost || transaction->completes_xa;
	int status = has_effect ? await_visibility(binlog, error) : 0;
	if (status == 0)
		source->queues->found_position = true;
	if (status == 0 && transaction->is_lost) {
		*error = transaction->loss;
		status = queues_lose_commit(source->queues, &transaction->gtid, error);
	}
	if (status == 0 && transaction->completes_xa)
		status = complete_xa(binlog, transaction, error);
	if (status == 0)
		status =
			transaction->prepares_xa
				? prepare_xa(binlog, transaction, error)
				: queue_changes(binlog, changes, transaction->may_be_undone, error);
	if (status < 0)
		return status;
	if (!position_set(&binlog->read, transaction->gtid))
		return error_set(error, -EINVAL, "the log has over %d replication domains",
				 POSITION_PARTITION_LIMIT);
	const struct prepared *oldest = TAILQ_FIRST(&binlog->prepared);
	position_copy(&source->position, oldest != NULL ? &oldest->before : &binlog->read);
	queues_advance(source->queues, &source->position);
	source->queues->counters.commits_total++;
	return 0;
}

// Bounds the memory that one transaction takes. Its end, which may hold a rollback, is still to
// come, so the changes so far go as deletes, which are right either way.
static int queue_if_large(struct binlog *binlog, struct transaction *transaction,
			  struct error *error) {
	struct buffer *changes = &transaction->collector.changes;
	if (changes->length <= TRANSACTION_LIMIT_BYTES || !transaction->is_open ||
	    transaction->prepares_xa)
		return 0;
	int status = await_visibility(binlog, error);
	if (status == 0)
		status = queue_changes(binlog, changes, true, error);
	buffer_truncate(changes, 0);
	return status;
}

// A packet of the stream is a zero byte and then one event.
static int take_packet(struct binlog *binlog, struct error *error) {
	MYSQL *stream = binlog->stream.connection;
	unsigned long length = mysql_net_read_packet(stream);
	if (length == packet_error && mysql_errno(stream) == ER_MASTER_FATAL_ERROR_READING_BINLOG)
		return error_set(
			error, -ESTALE,
			"the binary log no longer has what follows the saved position (%.200s)",
			mysql_error(stream));
	if (length == packet_error || length == 0 || stream->net.read_pos[0] != 0)
		return database_failed(&binlog->stream, error);
	struct span event = {(const char *)stream->net.read_pos + 1, length - 1};
	int outcome = event_parse(&binlog->parser, event, error);
	binlog->was_behind &= outcome == EVENT_HEARTBEAT;
	switch (outcome) {
	case EVENT_TAKEN:
		return queue_if_large(binlog, &binlog->parser.transaction, error);
	case EVENT_ENDS_TRANSACTION:
		return end_transaction(binlog, &binlog->parser.transaction, error);
	case EVENT_HEARTBEAT:
		return take_heartbeat(binlog, error);
	case EVENT_INCIDENT:
		return take_incident(binlog, error);
	default:
		return outcome;
	}
}

static int binlog_follow(struct source *source, struct error *error) {
	struct binlog *binlog = source->state;
	position_copy(&binlog->read, &source->position);
	int status = check_log(binlog, error);
	if (status >= 0)
		status = start_stream(binlog, error);
	while (status == 0 && !source->queues->shutdown.requested)
		status = take_packet(binlog, error);
	return status;
}

static void binlog_disconnect(struct source *source) {
	struct binlog *binlog = source->state;
	if (binlog == NULL)
		return;
	database_close(&binlog->stream);
	database_close(&binlog->queries);
	event_parser_free(&binlog->parser);
	for (struct prepared *next, *each = TAILQ_FIRST(&binlog->prepared); each; each = next) {
		next = TAILQ_NEXT(each, link);
		free_prepared(binlog, each);
	}
	free(binlog);
	source->state = NULL;
}

const struct source_driver mariadb_driver = {binlog_connect, binlog_follow, binlog_disconnect,
					     bootstrap_scan};
