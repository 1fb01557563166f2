// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// PostgreSQL's logical replication as a source. The position file says where to read. The slot only
// makes the server keep the WAL from there on, so it is told of a position once that is saved.

#include "sync/core/cursor.h"
#include "sync/delivery/source.h"
#include "sync/postgresql/bootstrap.h"
#include "sync/postgresql/catch_up.h"
#include "sync/postgresql/pgoutput.h"
#include "sync/postgresql/requirements.h"
#include "sync/postgresql/snapshot.h"

#include <endian.h>
#include <poll.h>
#include <stdlib.h>

#define POLL_MS 100
#define BUSY_PACKETS_PER_MS 32
#define STATUS_INTERVAL_MS 1000
// Each status asks for an answer, which a server that is busy decoding may put off for 30 s.
#define SILENCE_LIMIT_MS 60000
// A snapshot is asked for again after this long, since its xids would in time wrap around.
#define SNAPSHOT_LIFE_MS 60000
// A transaction with more changes than this is queued in parts.
#define TRANSACTION_LIMIT_BYTES MEBIBYTE

enum mark_number {
	MARK_SYSTEM_ID,
	MARK_TIMELINE,
};

struct replication {
	struct source *source;
	struct connection stream; // carries the log
	struct connection queries; // its last result is the snapshot, if `snapshot_ms` is not 0
	struct pgoutput parser;
	struct log_mark mark; // of this server
	uint64_t slot_lsn; // the slot can send what follows this
	bool slot_is_new;
	bool is_streaming;
	uint64_t snapshot_ms;
	uint64_t status_ms; // when the last status was sent
	uint64_t heard_ms;
	unsigned recent_packets;
};

static uint64_t lsn_of(const struct position *position) {
	return position->count > 0 ? position->last[0].sequence : 0;
}

static void set_lsn(struct position *position, uint64_t lsn) {
	position_set(position, (struct commit_id){.sequence = lsn});
}

static uint64_t lsn_in(const struct connection *connection, int column) {
	struct position position;
	return position_parse(&position, SOURCE_POSTGRESQL, connection_value(connection, 0, column))
		       ? lsn_of(&position)
		       : 0;
}

// This waits for the transactions that are open, and fails at the statement's timeout.
static int create_slot(struct replication *replication, const char *name, struct error *error) {
	int status = connection_query(
		&replication->queries,
		"SELECT lsn FROM pg_create_logical_replication_slot($1, 'pgoutput')",
		PARAMETERS(name), error);
	if (status < 0) {
		struct error cause = *error;
		return error_set(error, status, "cannot create the slot %s: %.300s", name,
				 cause.text);
	}
	log_info("created the replication slot %s", name);
	replication->slot_is_new = true;
	replication->slot_lsn = lsn_in(&replication->queries, 0);
	return 0;
}

// The server gives up a slot that is too far behind, or on a standby one that conflicts with a
// vacuum. It is then of no more use, and a new one takes its place.
static int find_slot(struct replication *replication, struct error *error) {
	const char *name = replication->parser.settings->database.slot;
	struct connection *queries = &replication->queries;
	int count = connection_query(
		queries,
		"SELECT confirmed_flush_lsn, plugin = 'pgoutput' AND database "
		"= current_database(), "
		"wal_status = 'lost' OR to_jsonb(s) ->> 'conflicting' = "
		"'true' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, active "
		"FROM pg_replication_slots s WHERE slot_name = $1",
		PARAMETERS(name), error);
	if (count <= 0)
		return count < 0 ? count : create_slot(replication, name, error);
	if (!connection_is_true(queries, 0, 1))
		return error_set(
			error, -EINVAL,
			"the slot %s is for another database or program; choose another slot",
			name);
	if (replication->source->is_first_run && connection_is_true(queries, 0, 3))
		return error_set(error, -EINVAL,
				 "another daemon is using the slot %s; give this one its own slot",
				 name);
	replication->slot_lsn = lsn_in(queries, 0);
	if (!connection_is_true(queries, 0, 2))
		return 0;
	int status = connection_query(queries, "SELECT pg_drop_replication_slot($1)",
				      PARAMETERS(name), error);
	return status < 0 ? status : create_slot(replication, name, error);
}

static int identify_server(struct replication *replication, struct error *error) {
	int status =
		connection_query(&replication->queries, "SELECT pg_is_in_recovery()", NULL, error);
	replication->parser.is_standby =
		status > 0 && connection_is_true(&replication->queries, 0, 0);
	if (status >= 0)
		status = connection_query(&replication->stream, "IDENTIFY_SYSTEM", NULL, error);
	if (status < 0)
		return status;
	for (int i = MARK_SYSTEM_ID; i <= MARK_TIMELINE; i++)
		span_to_unsigned(connection_value(&replication->stream, 0, i),
				 &replication->mark.numbers[i]);
	set_lsn(&replication->source->end,
		MAX(lsn_in(&replication->stream, 2), replication->slot_lsn));
	return 0;
}

// A first run goes on from the slot, which somebody may have made beforehand.
static int replication_connect(struct source *source, struct error *error) {
	const struct sync_settings *settings = source->queues->settings;
	struct replication *replication = source->state = calloc(1, sizeof(*replication));
	if (replication == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	replication->source = source;
	pgoutput_init(&replication->parser, settings, source->queues->counters);
	int status = connection_open(&replication->queries, settings, false, error);
	if (status == 0)
		status = connection_open(&replication->stream, settings, true, error);
	if (status == 0)
		status = find_slot(replication, error);
	if (status == 0)
		status = identify_server(replication, error);
	set_lsn(&source->fallback,
		source->is_first_run ? replication->slot_lsn : lsn_of(&source->end));
	return status;
}

static bool put_status(struct replication *replication, uint64_t flushed_lsn, bool wants_answer) {
	struct {
		char type;
		uint64_t written_lsn, flushed_lsn, applied_lsn, time_us;
		bool wants_answer;
	} __attribute__((packed)) status = {
		.type = 'r',
		.written_lsn = htobe64(lsn_of(&replication->source->place.position)),
		.flushed_lsn = htobe64(flushed_lsn),
		.wants_answer = wants_answer,
	};
	return PQputCopyData(replication->stream.handle, (const char *)&status, sizeof(status)) ==
	       1;
}

// The slot moves to the LSN that a status calls flushed, which lags while a cache server is down.
// A second status then withdraws that LSN. Otherwise the server would wait for us when it shuts
// down, and under synchronous_standby_names = '*' its commits would wait for us while we wait for
// them.
static int send_status(struct replication *replication, bool wants_answer, struct error *error) {
	struct queues *queues = replication->source->queues;
	queues_lock(queues);
	uint64_t saved_lsn =
		MIN(lsn_of(&queues->saved), lsn_of(&replication->source->place.position));
	queues_unlock(queues);
	bool is_sent =
		(saved_lsn <= replication->slot_lsn || put_status(replication, saved_lsn, false)) &&
		put_status(replication, 0, wants_answer) &&
		PQflush(replication->stream.handle) == 0;
	replication->slot_lsn = MAX(replication->slot_lsn, saved_lsn);
	replication->status_ms = clock_steady_ms();
	return is_sent ? 0 : connection_failed(&replication->stream, error);
}

static int send_status_if_due(struct replication *replication, uint64_t now_ms,
			      struct error *error) {
	return !replication->is_streaming || now_ms < replication->status_ms + STATUS_INTERVAL_MS
		       ? 0
		       : send_status(replication, true, error);
}

static bool is_visible(const struct replication *replication) {
	const struct pgoutput *parser = &replication->parser;
	return parser->xid == 0 ||
	       (replication->snapshot_ms != 0 &&
		parser->collector.read_ms < replication->snapshot_ms + SNAPSHOT_LIFE_MS &&
		snapshot_shows(connection_value(&replication->queries, 0, 0), parser->xid));
}

static int take_snapshot(struct replication *replication, struct error *error) {
	int status = connection_query(&replication->queries, "SELECT pg_current_snapshot()", NULL,
				      error);
	replication->snapshot_ms = clock_steady_ms();
	return status < 0 ? status
			  : send_status_if_due(replication, replication->snapshot_ms, error);
}

// After a delete that came before its commit was visible, a reader would put the old row back.
static int await_visibility(struct replication *replication, struct error *error) {
	useconds_t pause_us = 0;
	int status = 0;
	while (status == 0 && !is_visible(replication)) {
		status = source_pause_for_commit(replication->source, &pause_us);
		if (status == 0)
			status = take_snapshot(replication, error);
	}
	return status;
}

static int queue_changes(struct replication *replication, struct error *error) {
	struct collector *collector = &replication->parser.collector;
	if (collector_is_empty(collector))
		return 0;
	// The slot, from which a catch-up reads, may be behind the position.
	bool is_new =
		replication->parser.commit_lsn >= lsn_of(&replication->source->place.position);
	int status = is_new ? await_visibility(replication, error) : 0;
	if (status == 0 && is_new)
		status = dispatch_changes(
			replication->source->queues, collector,
			&(struct commit_id){.sequence = replication->parser.commit_lsn + 1}, false,
			error);
	collector_clear(collector);
	return status;
}

static void advance(struct source *source, uint64_t lsn) {
	if (lsn <= lsn_of(&source->place.position))
		return;
	set_lsn(&source->place.position, lsn);
	queues_advance(source->queues, &source->place);
}

static int take_message(void *context, struct span message, struct error *error) {
	struct replication *replication = context;
	struct pgoutput *parser = &replication->parser;
	int outcome = pgoutput_parse(parser, message, error);
	if (outcome == PGOUTPUT_TAKEN && parser->collector.changes.length > TRANSACTION_LIMIT_BYTES)
		return queue_changes(replication, error);
	if (outcome != PGOUTPUT_COMMITS)
		return outcome;
	int status = queue_changes(replication, error);
	if (status < 0)
		return status;
	advance(replication->source, parser->end_lsn);
	replication->source->queues->counters->commits_total++;
	return 0;
}

// A keepalive says how far the server has decoded. The position follows that, or else writes to
// other tables and databases would pile up behind the slot.
static int take_packet(struct replication *replication, struct span bytes, struct error *error) {
	struct cursor packet = cursor_over(bytes);
	bool is_data = cursor_be(&packet, 1) == 'w';
	uint64_t lsn = cursor_be(&packet, 8);
	cursor_take(&packet, is_data ? 16 : 8); // the end of the WAL, and the server's clock
	if (is_data)
		return take_message(replication, packet.rest, error);
	if (!replication->parser.is_open) {
		advance(replication->source, lsn);
		replication->source->queues->counters->source_lag_seconds = 0;
	}
	return cursor_be(&packet, 1) ? send_status(replication, false, error) : 0;
}

// An error in decoding, such as a publication that did not exist at the time of a change, would
// come again at each try. The classes here are those of connections, resources and shutdowns, which
// pass.
static int explain_end(struct replication *replication, struct error *error) {
	static const char *const passing[] = {"08", "40", "53", "55", "57"};
	struct connection *stream = &replication->stream;
	replication->is_streaming = false;
	if (connection_end_copy(stream, error) == 0)
		return connection_failed(stream, error);
	const char *state = PQresultErrorField(stream->result, PG_DIAG_SQLSTATE);
	bool passes = state == NULL;
	for (size_t i = 0; i < ARRAY_LENGTH(passing) && !passes; i++)
		passes = strncmp(state, passing[i], 2) == 0;
	return passes ? -EAGAIN : SOURCE_GAP;
}

// The server sends each message by itself, and pays for waking a reader that waits for it. So while
// they come fast, this lets them gather for a millisecond.
static void pause_if_busy(struct replication *replication, struct pollfd *input, uint64_t now_ms) {
	bool is_busy = replication->recent_packets > BUSY_PACKETS_PER_MS;
	if (is_busy && poll(input, 1, 0) > 0)
		return;
	if (is_busy)
		usleep(1000);
	if (is_busy || now_ms != replication->heard_ms)
		replication->recent_packets = 0;
}

static int await_input(struct replication *replication, struct error *error) {
	PGconn *stream = replication->stream.handle;
	uint64_t now_ms = clock_steady_ms();
	int status = send_status_if_due(replication, now_ms, error);
	if (status < 0)
		return status;
	struct pollfd input = {.fd = PQsocket(stream), .events = POLLIN};
	pause_if_busy(replication, &input, now_ms);
	if (poll(&input, 1, POLL_MS) > 0) {
		replication->heard_ms = now_ms;
		return PQconsumeInput(stream) ? 0 : connection_failed(&replication->stream, error);
	}
	return now_ms < replication->heard_ms + SILENCE_LIMIT_MS
		       ? 0
		       : error_set(error, -EAGAIN, "postgresql does not answer");
}

static int receive(struct replication *replication, struct error *error) {
	char *bytes = NULL;
	int length = PQgetCopyData(replication->stream.handle, &bytes, true);
	if (length <= 0)
		return length == 0 ? await_input(replication, error)
				   : explain_end(replication, error);
	replication->recent_packets++;
	int status = take_packet(replication, (struct span){bytes, (size_t)length}, error);
	PQfreemem(bytes);
	return status;
}

// The server would start at the slot without a word if that is ahead of what we ask for.
static int check_place(struct replication *replication, struct error *error) {
	struct source *source = replication->source;
	const struct log_place *furthest = source_furthest(source);
	const struct log_mark *mark = &furthest->mark;
	uint64_t lsn = lsn_of(&source->place.position);
	if ((mark->numbers[MARK_SYSTEM_ID] != 0 &&
	     memcmp(mark, &replication->mark, sizeof(*mark)) != 0) ||
	    lsn_of(&furthest->position) > lsn_of(&source->end))
		return error_set(error, SOURCE_OTHER_LOG,
				 "the WAL is not the one that was read: the server was promoted, "
				 "restored or replaced");
	if (lsn < replication->slot_lsn ||
	    (replication->slot_is_new && lsn != lsn_of(&source->fallback)))
		return error_set(error, SOURCE_GAP,
				 "the slot %s no longer has what follows the saved position: it "
				 "was dropped, was used by another daemon, or fell behind by more "
				 "than max_slot_wal_keep_size",
				 replication->parser.settings->database.slot);
	source->place.mark = replication->mark;
	queues_advance(source->queues, &source->place);
	return 0;
}

static int start_stream(struct replication *replication, const struct position *from,
			struct error *error) {
	const struct database_settings *settings = &replication->parser.settings->database;
	char sql[512];
	snprintf(sql, sizeof(sql),
		 "START_REPLICATION SLOT \"%s\" LOGICAL %.17s (proto_version '1', "
		 "publication_names '%s', messages '%s')",
		 settings->slot, position_format(from, SOURCE_POSTGRESQL).text,
		 settings->publication, settings->has_directives ? "true" : "false");
	int status = connection_query(&replication->stream, sql, NULL, error);
	replication->is_streaming = status == 0;
	return status;
}

static int start_stream_at_end(void *context, struct error *error) {
	struct replication *replication = context;
	return start_stream(replication, &replication->source->end, error);
}

// Once the stream has ended in order, the slot has moved and is free for the next connection.
static void end_stream(struct replication *replication) {
	PGconn *stream = replication->stream.handle;
	struct pollfd input = {.fd = PQsocket(stream), .events = POLLIN};
	uint64_t end_ms = clock_steady_ms() + STATUS_INTERVAL_MS;
	if (send_status(replication, false, &(struct error){""}) < 0 ||
	    PQputCopyEnd(stream, NULL) != 1)
		return;
	for (char *bytes = NULL; clock_steady_ms() < end_ms; PQfreemem(bytes)) {
		int length = PQgetCopyData(stream, &bytes, true);
		if (length < 0 ||
		    (length == 0 && (poll(&input, 1, POLL_MS) < 0 || !PQconsumeInput(stream))))
			return;
	}
}

static int catch_up_and_stream(struct replication *replication, struct error *error) {
	struct source *source = replication->source;
	struct catch_up catch_up = {source->queues->settings, &source->queues->shutdown,
				    take_message, start_stream_at_end, .context = replication};
	int status = catch_up_run(&catch_up, lsn_of(&source->place.position), lsn_of(&source->end),
				  error);
	if (status > 0)
		advance(source, lsn_of(&source->end));
	if (status != 0)
		return MIN(status, 0);
	// The last chunk has failed, so the stream has started too far on.
	if (replication->is_streaming) {
		end_stream(replication);
		replication->is_streaming = false;
		connection_close(&replication->stream);
		replication->stream = (struct connection){0};
		status = connection_open(&replication->stream, source->queues->settings, true,
					 error);
	}
	return status < 0 ? status : start_stream(replication, &source->place.position, error);
}

static int replication_follow(struct source *source, struct error *error) {
	struct replication *replication = source->state;
	int status = check_place(replication, error);
	if (status == 0)
		status = catch_up_and_stream(replication, error);
	source->queues->found_position |= status == 0;
	replication->heard_ms = clock_steady_ms();
	while (status == 0 && !source->queues->shutdown.requested)
		status = receive(replication, error);
	return status;
}

static void replication_disconnect(struct source *source) {
	struct replication *replication = source->state;
	if (replication == NULL)
		return;
	if (replication->is_streaming)
		end_stream(replication);
	connection_close(&replication->stream);
	connection_close(&replication->queries);
	pgoutput_free(&replication->parser);
	free(replication);
	source->state = NULL;
}

const struct source_driver postgresql_driver = {postgresql_check, replication_connect,
						replication_follow, replication_disconnect,
						postgresql_scan};
