// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The binary log of MariaDB or MySQL as a source. The daemon connects as a replica would. events.c
// parses what arrives, and this file queues each transaction's changes once queries can see its
// commit.

#include "sync/binlog/bootstrap.h"
#include "sync/binlog/dialect.h"
#include "sync/binlog/mark.h"
#include "sync/binlog/requirements.h"
#include "sync/binlog/stream.h"
#include "sync/delivery/source.h"

#include <stdlib.h>

#define IDLE_CHECK_MS 1000
#define DURABLE_CONDITION "@@sync_binlog = 1 AND @@innodb_flush_log_at_trx_commit IN (1, 3)"
// A transaction with more changes than this is queued in parts.
#define TRANSACTION_LIMIT_BYTES (64 * MEBIBYTE)

// An XA transaction that waits for its commit or rollback.
struct prepared {
	TAILQ_ENTRY(prepared) link;
	char xid[XID_LIMIT_BYTES];
	struct collector collector;
	bool may_be_undone;
	struct position before;
};

struct binlog {
	struct source *source;
	const struct dialect *dialect;
	struct database stream; // carries the log
	struct database queries;
	struct event_parser parser;
	// Prepared transactions are held only in memory, so the next connection must read again
	// from before the oldest of them.
	TAILQ_HEAD(, prepared) prepared;

	struct visible_log visible;
	uint64_t idle_check_ms; // when to look again at a log that sends only heartbeats
	bool was_behind; // at the last such look, and the stream has not moved since
};

static int report_reset(struct error *error) {
	return error_set(error, SOURCE_OTHER_LOG,
			 "the binary log was reset while it was being read");
}

static int check_not_reset(struct binlog *binlog, struct error *error) {
	int status = database_query_log_status(&binlog->queries, error);
	MYSQL_ROW row = binlog->queries.row;
	if (row == NULL)
		return status;
	struct file_position end = {file_number_of(span_of(row[0])), strtoull(row[1], NULL, 10)};
	return file_position_is_past(binlog->parser.end, end) ? report_reset(error) : 0;
}

// A commit is logged before queries can see it, by whole seconds under semi-synchronous
// replication. After a delete in between, a reader would put the old row back in the cache.
static int await_visibility(struct binlog *binlog, struct error *error) {
	useconds_t pause_us = 0;
	int status = 0;
	while (status == 0 && !binlog->dialect->is_visible(&binlog->visible, &binlog->parser)) {
		bool is_late = pause_us == VISIBILITY_PAUSE_LIMIT_US;
		status = source_pause_for_commit(binlog->source, &pause_us);
		if (status == 0)
			status = binlog->dialect->query_visible(&binlog->queries, &binlog->visible,
								error);
		// If the log was reset after the commit was read, that may never become visible.
		if (status == 0 && is_late)
			status = check_not_reset(binlog, error);
	}
	return status;
}

static int query_variables(struct binlog *binlog, struct error *error) {
	int status = database_query(
		&binlog->queries,
		SPAN("SELECT @@global.server_id, @@global.binlog_checksum <> 'NONE', "
		     "@@global.sql_mode NOT LIKE '%NO_BACKSLASH_ESCAPES%', "
		     "@@log_bin, " DURABLE_CONDITION),
		error);
	MYSQL_ROW row = binlog->queries.row;
	if (row == NULL)
		return status;
	binlog->parser.server_id = (uint32_t)strtoul(row[0], NULL, 10);
	binlog->parser.has_checksums = row[1][0] == '1';
	binlog->parser.backslash_escapes = row[2][0] == '1';
	binlog->parser.is_durable = row[4][0] == '1';
	return row[3][0] == '1'
		       ? 0
		       : error_set(error, -EAGAIN, "the server has no binary log; set log_bin");
}

static int binlog_connect(struct source *source, struct error *error) {
	const struct sync_settings *settings = source->queues->settings;
	struct binlog *binlog = source->state = calloc(1, sizeof(*binlog));
	if (binlog == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	binlog->source = source;
	binlog->dialect = settings->source == SOURCE_MYSQL ? &mysql_dialect : &mariadb_dialect;
	TAILQ_INIT(&binlog->prepared);
	event_parser_init(&binlog->parser, settings, source->queues->counters);
	int status = database_open(&binlog->queries, settings, error);
	if (status == 0)
		status = query_variables(binlog, error);
	if (status == 0)
		status = binlog->dialect->query_visible(&binlog->queries, &binlog->visible, error);
	if (status == 0)
		status = binlog->dialect->query_end(&binlog->queries, &binlog->visible,
						    &source->end, error);
	position_copy(&source->fallback, &source->end);
	return status < 0 ? status : database_open(&binlog->stream, settings, error);
}

// A reset that keeps the GTIDs shows as commits that are never sent. The next connection sees why.
static int take_heartbeat(struct binlog *binlog, struct error *error) {
	struct source *source = binlog->source;
	source->queues->counters->source_lag_seconds = 0;
	source->queues->found_position = true;
	if (clock_steady_ms() < binlog->idle_check_ms)
		return 0;
	int is_behind = check_not_reset(binlog, error);
	if (is_behind == 0)
		is_behind = binlog->dialect->is_behind(&binlog->queries, &source->place.position,
						       error);
	if (is_behind > 0 && binlog->was_behind)
		return error_set(error, -EAGAIN, "the server has commits that it does not send");
	binlog->was_behind = is_behind > 0;
	binlog->idle_check_ms = clock_steady_ms() + IDLE_CHECK_MS;
	return MIN(is_behind, 0);
}

// An event without a GTID is sent even to a reader that resumes far past it. It is ignored once a
// later commit has been read. Until there is one, each start reports it again.
static int take_loss(struct binlog *binlog, struct error *error) {
	struct loss loss = {0};
	loss_note(&loss, ALL_KEYS, "%s", error->text);
	int is_old =
		binlog->dialect->has_passed(&binlog->queries, &binlog->visible, &binlog->parser,
					    &binlog->source->place.position, error);
	return is_old != 0 ? MIN(is_old, 0)
			   : losses_flush(binlog->source->queues, &loss, NULL, error);
}

static int queue_changes(struct binlog *binlog, const struct collector *collector, bool as_deletes,
			 struct error *error) {
	if (collector_is_empty(collector))
		return 0;
	int status = await_visibility(binlog, error);
	return status < 0 ? status
			  : dispatch_changes(binlog->source->queues, collector,
					     &binlog->parser.transaction.gtid, as_deletes, error);
}

static int prepare_xa(struct binlog *binlog, struct transaction *transaction, struct error *error) {
	struct prepared *prepared = malloc(sizeof(*prepared));
	if (prepared == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	memcpy(prepared->xid, transaction->xid, sizeof(prepared->xid));
	prepared->may_be_undone = transaction->may_be_undone;
	prepared->collector = transaction->collector;
	transaction->collector = collector_make(prepared->collector.counters);
	position_copy(&prepared->before, &binlog->source->place.position);
	TAILQ_INSERT_TAIL(&binlog->prepared, prepared, link);
	return 0;
}

static void free_prepared(struct binlog *binlog, struct prepared *prepared) {
	TAILQ_REMOVE(&binlog->prepared, prepared, link);
	collector_free(&prepared->collector);
	free(prepared);
}

// An xid is unknown if it was prepared before the place from which this connection reads. If its
// commit has been queued before, nothing is lost: losses_flush() knows which servers had it before
// a restart.
static int complete_xa(struct binlog *binlog, struct transaction *transaction,
		       struct error *error) {
	struct prepared *prepared = TAILQ_FIRST(&binlog->prepared);
	while (prepared != NULL && memcmp(prepared->xid, transaction->xid, XID_LIMIT_BYTES) != 0)
		prepared = TAILQ_NEXT(prepared, link);
	if (prepared == NULL) {
		if (!transaction->rolls_back_xa &&
		    !position_has(&binlog->source->queued_before, &transaction->gtid))
			loss_note(&transaction->collector.loss, ALL_KEYS,
				  "an XA transaction was prepared before the daemon's first run, "
				  "or in a gap");
		return 0;
	}
	int status = transaction->rolls_back_xa ? 0
						: queue_changes(binlog, &prepared->collector,
								prepared->may_be_undone, error);
	if (status == 0)
		free_prepared(binlog, prepared);
	return status;
}

static int end_transaction(struct binlog *binlog, struct span event, struct error *error) {
	struct transaction *transaction = &binlog->parser.transaction;
	struct source *source = binlog->source;
	int status = transaction->completes_xa ? complete_xa(binlog, transaction, error) : 0;
	if (status == 0)
		status = transaction->prepares_xa
				 ? prepare_xa(binlog, transaction, error)
				 : queue_changes(binlog, &transaction->collector,
						 transaction->may_be_undone, error);
	if (status < 0)
		return status;
	if (!position_set(&source->place.position, transaction->gtid))
		return error_set(error, -EINVAL,
				 "the log has over %d replication domains or intervals of GTIDs",
				 POSITION_ENTRY_LIMIT);
	const struct prepared *oldest = TAILQ_FIRST(&binlog->prepared);
	source->place.rereads = oldest != NULL;
	if (oldest != NULL)
		position_copy(&source->place.earlier, &oldest->before);
	mark_event(&source->place.mark, &binlog->parser, event);
	queues_advance(source->queues, &source->place);
	source->queues->found_position = true;
	source->queues->counters->commits_total++;
	return 0;
}

// Bounds the memory that one transaction takes. Its end, which may hold a rollback, is still to
// come, so the changes so far go as deletes, which are right either way.
static int queue_if_large(struct binlog *binlog, struct error *error) {
	struct transaction *transaction = &binlog->parser.transaction;
	if (transaction->collector.changes.length <= TRANSACTION_LIMIT_BYTES ||
	    !transaction->is_open || transaction->prepares_xa)
		return 0;
	int status = queue_changes(binlog, &transaction->collector, true, error);
	collector_clear(&transaction->collector);
	return status;
}

// `event` is the one that came from the stream, which may hold the one with this outcome.
static int act_on(struct binlog *binlog, int outcome, struct span event, struct error *error) {
	struct source *source = binlog->source;
	switch (outcome) {
	case EVENT_TAKEN:
		return queue_if_large(binlog, error);
	case EVENT_ENDS_TRANSACTION:
		return end_transaction(binlog, event, error);
	case EVENT_BEGINS_FILE:
		mark_file(&source->place.mark, &binlog->parser);
		queues_advance(source->queues, &source->place);
		return 0;
	case EVENT_HEARTBEAT:
		return take_heartbeat(binlog, error);
	case EVENT_LOSS:
		return take_loss(binlog, error);
	default:
		return outcome;
	}
}

static int take_event(struct binlog *binlog, struct error *error) {
	struct event_parser *parser = &binlog->parser;
	struct file_position before = parser->end;
	struct span event;
	int status = stream_take_event(&binlog->stream, &event, error);
	if (status < 0)
		return status == -ENOENT ? -EAGAIN : status;
	int outcome = event_parse(parser, event, error);
	if (outcome >= 0 && event_of(event).type == ROTATE_EVENT &&
	    file_position_is_past(before, parser->end))
		return report_reset(error);
	binlog->was_behind &= outcome == EVENT_HEARTBEAT && parser->end.offset == before.offset;
	status = act_on(binlog, outcome, event, error);
	while (status == 0 && parser->in_payload)
		status = act_on(binlog, event_parse_next(parser, error), event, error);
	return status;
}

static int check_place(struct binlog *binlog, const struct log_place *place, struct error *error) {
	int status = mark_verify(&place->mark, &binlog->parser, &binlog->queries, error);
	return status != 0
		       ? MIN(status, 0)
		       : binlog->dialect->check_position(&binlog->queries, &place->position, error);
}

static int binlog_follow(struct source *source, struct error *error) {
	struct binlog *binlog = source->state;
	struct log_place *place = &source->place;
	int status = check_place(binlog, place, error);
	if (status == 0 && source_furthest(source) != place)
		status = check_place(binlog, source_furthest(source), error);
	if (status < 0)
		return status;
	if (place->rereads) {
		if (position_covers(&place->position, &source->queued_before))
			position_copy(&source->queued_before, &place->position);
		position_copy(&place->position, &place->earlier);
		place->rereads = false;
	}
	status = stream_follow(&binlog->stream, source->queues->settings, &place->position,
			       binlog->parser.has_checksums, error);
	while (status == 0 && !source->queues->shutdown.requested)
		status = take_event(binlog, error);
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

const struct source_driver binlog_driver = {requirements_check, binlog_connect, binlog_follow,
					    binlog_disconnect, bootstrap_scan};
