// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/mariadb/commit.h"

#include "common/base/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <mysql.h>
#include <stdlib.h>

#include <mariadb_rpl.h>

#define COMMIT_LIMIT_BYTES (64 * MEBIBYTE)

// An XA transaction is logged when it is prepared. Its outcome is a later commit of its own.
struct prepared {
	TAILQ_ENTRY(prepared) link;
	char xid[XID_LIMIT_BYTES];
	struct buffer changes;
	bool is_doubtful;
	struct position before;
};

void commit_init(struct commit *commit, struct source *source) {
	commit->source = source;
	commit->harvest = harvest_start(&source->dispatcher->counters);
	TAILQ_INIT(&commit->prepared);
}

static void forget_prepared(struct commit *commit, struct prepared *prepared) {
	TAILQ_REMOVE(&commit->prepared, prepared, link);
	buffer_free(&prepared->changes);
	free(prepared);
}

void commit_free(struct commit *commit) {
	for (struct prepared *next, *each = TAILQ_FIRST(&commit->prepared); each; each = next) {
		next = TAILQ_NEXT(each, link);
		forget_prepared(commit, each);
	}
	harvest_free(&commit->harvest);
}

void commit_begin(struct commit *commit, struct mark mark, uint8_t flags, struct span xid) {
	commit->is_open = true;
	commit->is_doubtful = commit->is_rolled_back = commit->is_lost = false;
	commit->mark = mark;
	commit->flags = flags;
	memset(commit->xid, 0, sizeof(commit->xid));
	memcpy(commit->xid, xid.data, MIN(xid.length, sizeof(commit->xid)));
	commit->harvest.read_ms = clock_steady_ms();
	buffer_truncate(&commit->harvest.changes, 0);
}

void commit_lose(struct commit *commit, const struct error *cause) {
	commit->is_lost = true;
	error_describe(&commit->loss, "at %" PRIu32 "-%" PRIu32 "-%" PRIu64 ", %s",
		       commit->mark.lane, commit->mark.origin, commit->mark.sequence, cause->text);
}

// A marker says that this region's replica may be behind. Only a commit that has come to the server
// by replication shows that it no longer is.
static void take_keys(struct commit *commit, struct span keys, bool unmark) {
	for (struct span key; (key = directive_take_word(&keys)).length > 0;) {
		harvest_add(&commit->harvest, "a comment",
			    (struct change){.kind = CHANGE_DELETE, .key = key});
		if (unmark && key_is_legal(key) && commit->mark.origin != commit->own_server_id)
			harvest_add(&commit->harvest, "a comment",
				    (struct change){.kind = CHANGE_UNMARK, .key = key});
	}
}

// Returns whether the statement says that it leaves cached rows as they are.
static bool read_directives(struct commit *commit, struct statement statement) {
	bool comments = commit->source->dispatcher->settings->mariadb.comments, harmless = false;
	for (struct span directive; statement_take_directive(&statement, &directive);) {
		struct span verb = directive_take_word(&directive);
		bool unmark = span_equal_caseless(verb, SPAN("marked"));
		if (span_equal_caseless(verb, SPAN("harmless"))) {
			harmless = true;
		} else if (unmark || span_equal_caseless(verb, SPAN("delete"))) {
			take_keys(commit, comments ? directive : SPAN(""), unmark);
		} else {
			commit->harvest.counters->illegal_keys_total++;
			if (log_limit_allows(&commit->harvest.key_warnings))
				log_warning(
					"a comment says memlane:%.*s; expected delete, marked or "
					"harmless",
					(int)MIN(verb.length, 40), verb.data);
		}
	}
	return harmless;
}

void commit_read_statement(struct commit *commit, struct statement statement, bool ran) {
	const struct sync_settings *settings = commit->source->dispatcher->settings;
	// Most statements have no comment, and need not be taken apart.
	if (!ran && memmem(statement.text.data, statement.text.length, "/*", 2) == NULL)
		return;
	statement_settle_escapes(&statement);
	if (read_directives(commit, statement) || !ran)
		return;
	for (size_t i = 0; i < settings->rule_count; i++) {
		const struct rule *rule = settings->rules[i];
		struct error cause;
		if (!statement_changes_rows(statement, rule->schema, rule->table))
			continue;
		error_describe(
			&cause,
			"a statement such as TRUNCATE, or one under binlog_format=STATEMENT, "
			"changed %s and logged no rows",
			rule->qualified_table);
		commit_lose(commit, &cause);
	}
}

// Deletes are right whether or not the work was kept.
static int submit(struct commit *commit, const struct buffer *changes, bool as_deletes,
		  struct error *error) {
	struct dispatcher *dispatcher = commit->source->dispatcher;
	if (changes->overflowed)
		return error_set(error, -ENOMEM, "the changes of one commit do not fit in memory");
	struct span rest = buffer_span(changes);
	if (!as_deletes)
		return dispatcher_submit(dispatcher, rest, &commit->mark, error);
	int status = 0;
	for (struct change change; status == 0 && change_unpack(&rest, &change);) {
		char storage[2 * MEMLANE_KEY_LIMIT_BYTES];
		struct buffer one = buffer_fixed(storage, sizeof(storage));
		change = change.kind == CHANGE_UNMARK ? change : change_as_delete(&change);
		change_pack(&one, &change);
		status = dispatcher_submit(dispatcher, buffer_span(&one), &commit->mark, error);
	}
	return status;
}

bool commit_is_oversize(const struct commit *commit) {
	return commit->harvest.changes.length > COMMIT_LIMIT_BYTES &&
	       !(commit->flags & FL_PREPARED_XA);
}

int commit_spill(struct commit *commit, struct error *error) {
	int status = submit(commit, &commit->harvest.changes, true, error);
	buffer_truncate(&commit->harvest.changes, 0);
	return status;
}

static int hold_prepared(struct commit *commit, struct error *error) {
	struct prepared *prepared = malloc(sizeof(*prepared));
	if (prepared == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	memcpy(prepared->xid, commit->xid, sizeof(prepared->xid));
	prepared->is_doubtful = commit->is_doubtful;
	prepared->changes = commit->harvest.changes;
	commit->harvest.changes = buffer_growing(prepared->changes.limit);
	position_copy(&prepared->before, &commit->read);
	TAILQ_INSERT_TAIL(&commit->prepared, prepared, link);
	return 0;
}

// One that is not found was settled before the position from which this run reads.
static int settle_prepared(struct commit *commit, struct error *error) {
	struct prepared *prepared = TAILQ_FIRST(&commit->prepared);
	while (prepared != NULL && memcmp(prepared->xid, commit->xid, sizeof(commit->xid)) != 0)
		prepared = TAILQ_NEXT(prepared, link);
	if (prepared == NULL)
		return 0;
	int status = commit->is_rolled_back
			     ? 0
			     : submit(commit, &prepared->changes, prepared->is_doubtful, error);
	if (status == 0)
		forget_prepared(commit, prepared);
	return status;
}

int commit_end(struct commit *commit, struct error *error) {
	struct source *source = commit->source;
	int status = 0;
	commit->is_open = false;
	if (commit->is_lost) {
		*error = commit->loss;
		status = dispatcher_lose_commit(source->dispatcher, &commit->mark, error);
	}
	if (status == 0 && (commit->flags & FL_COMPLETED_XA))
		status = settle_prepared(commit, error);
	if (status == 0)
		status = commit->flags & FL_PREPARED_XA ? hold_prepared(commit, error)
							: submit(commit, &commit->harvest.changes,
								 commit->is_doubtful, error);
	if (status < 0)
		return status;
	if (!position_advance(&commit->read, commit->mark))
		return error_set(error, -EINVAL, "the log has over %d replication domains",
				 POSITION_LANE_LIMIT);
	const struct prepared *oldest = TAILQ_FIRST(&commit->prepared);
	position_copy(&source->position, oldest != NULL ? &oldest->before : &commit->read);
	dispatcher_advance(source->dispatcher, &source->position);
	source->dispatcher->counters.commits_total++;
	return 0;
}
