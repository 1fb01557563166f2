// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/losses.h"

#include "common/base/assertions.h"

static bool loss_affects(const struct loss *loss, const struct rule *rule) {
	return loss->affects[rule->index] || loss->affects[ALL_KEYS];
}

// Lists a flush for the prefix of each key that the loss affects. False if some of them can begin
// with anything, so that only emptying a server removes them.
static bool list_prefixes(const struct sync_settings *settings, const struct loss *loss,
			  struct buffer *list) {
	if (loss->affects[ALL_KEYS] && settings->database.has_directives)
		return false;
	for (size_t i = 0; i < settings->rule_count; i++) {
		const struct rule *rule = settings->rules[i];
		for (size_t key = 0; loss_affects(loss, rule) && key < rule->key_texts.count;
		     key++) {
			char storage[MEMLANE_KEY_LIMIT_BYTES];
			struct change flush = {
				.kind = CHANGE_FLUSH_PREFIX,
				.key = rule_key_prefix(rule, key,
						       buffer_fixed(storage, sizeof(storage))),
				.read_ms = clock_steady_ms(),
			};
			if (flush.key.length == 0)
				return false;
			change_pack(list, &flush);
		}
	}
	return !list->overflowed;
}

static bool affects_values(const struct sync_settings *settings, const struct loss *loss) {
	for (size_t i = 0; i < settings->rule_count; i++)
		if (loss_affects(loss, settings->rules[i]) &&
		    settings->rules[i]->action == ACTION_UPDATE)
			return true;
	return false;
}

// A flush goes straight to the server, so it could overtake a value on its way through a router.
static bool router_may_hold_values(const struct queues *queues, const struct loss *loss) {
	bool router_is_busy = false;
	for (const struct server_queue *queue = queues->each; queue < queues->each + queues->count;
	     queue++)
		router_is_busy |= queue->server->is_router && queue->completed < queue->added;
	return router_is_busy && affects_values(queues->settings, loss);
}

// What was lost: a commit, or else the log up to a position. With neither, every server lacks it.
struct lost_part {
	const struct commit_id *commit;
	const struct position *until;
	bool is_whole_log;
};

// Partitions interleave differently in each run, so each of two servers can lead in a different
// one. A server has had the log up to a position only if it has reached that in all of them.
static bool lacks(const struct server_queue *queue, struct lost_part part) {
	return part.until != NULL ? !position_covers(&queue->skip_until, part.until)
				  : !queue_already_has(queue, part.commit);
}

static int enqueue_flushes(struct queues *queues, struct server_queue *queue, struct span list,
			   struct error *error) {
	int status = 0;
	for (struct change flush; status == 0 && change_unpack(&list, &flush);)
		status = queues_enqueue(queues, queue, &flush, error);
	return status;
}

static struct error describe_prefixes(struct span list) {
	struct error what = {""};
	struct buffer text = buffer_fixed(what.text, 200);
	buffer_append(&text, SPAN("the keys"));
	for (struct change flush; change_unpack(&list, &flush);)
		buffer_append_format(&text, " %.*s*", SPAN_FORMAT(flush.key));
	return what;
}

static int flush_lost_keys(struct queues *queues, const struct loss *loss, struct lost_part part,
			   struct error *error) {
	ASSERT(queues_are_locked());
	const struct server_queue *end = queues->each + queues->count;
	bool any_lacks = false, router_lacks = false;
	for (const struct server_queue *queue = queues->each; queue < end; queue++) {
		any_lacks |= lacks(queue, part);
		router_lacks |= lacks(queue, part) && queue->server->is_router;
	}
	if (!any_lacks)
		return 0;
	struct buffer list = buffer_growing(16 * MEBIBYTE);
	// Only the flush of a whole server is in the position file. One of a prefix relies on a
	// restart finding the loss again, which it cannot once the old log's marks are replaced.
	bool by_prefix = !part.is_whole_log && list_prefixes(queues->settings, loss, &list) &&
			 !router_may_hold_values(queues, loss);
	int status = queues_apply_loss_policy(queues, loss->cause,
					      by_prefix ? describe_prefixes(buffer_span(&list)).text
							: "the servers that lack them",
					      error);
	for (struct server_queue *queue = queues->each; queue < end && status == 0; queue++) {
		if (!router_lacks && !lacks(queue, part))
			continue;
		if (!by_prefix)
			queues_schedule_flush(queues, queue);
		else if (!queue->server->is_router)
			status = enqueue_flushes(queues, queue, buffer_span(&list), error);
	}
	buffer_free(&list);
	return status;
}

int losses_flush(struct queues *queues, const struct loss *loss, const struct commit_id *commit,
		 struct error *error) {
	queues_lock(queues);
	int status = flush_lost_keys(queues, loss, (struct lost_part){.commit = commit}, error);
	queues_unlock(queues);
	return status;
}

// Of the servers whose saved position is past the reader's, one that is least far past it.
static const struct position *nearest_saved_position(const struct queues *queues) {
	const struct position *nearest = NULL;
	for (size_t i = 0; i < queues->count; i++) {
		const struct position *saved = &queues->each[i].skip_until;
		if (saved->count > 0 && (nearest == NULL || position_covers(nearest, saved)))
			nearest = saved;
	}
	return nearest;
}

int losses_skip_log(struct queues *queues, struct log_place *place, const struct position *fallback,
		    bool is_another, struct error *error) {
	struct loss loss = {0};
	loss_note(&loss, ALL_KEYS, "%s", error->text);
	queues_lock(queues);
	const struct position *nearest = is_another ? NULL : nearest_saved_position(queues);
	int status = flush_lost_keys(
		queues, &loss, (struct lost_part){.until = nearest, .is_whole_log = is_another},
		error);
	if (status == 0) {
		if (nearest == NULL)
			position_copy(&place->position, fallback);
		else
			position_set_all(&place->position, nearest);
		place->rereads = false;
		queues->is_behind_earlier_run &= nearest != NULL;
		queues->awaits_reader &= !is_another;
		place->mark = is_another ? (struct log_mark){0} : place->mark;
		for (size_t i = 0; i < queues->count && is_another; i++)
			queues->each[i].skip_until.count = 0;
		queues_advance_locked(queues, place);
	}
	queues_unlock(queues);
	return status;
}

// Compares the tables' states with those of the check before, and notes what is lost. Returns
// whether any of that loss is new.
static bool compare_tables(const struct queues *queues, struct table_states *tables,
			   struct loss *loss) {
	const struct sync_settings *settings = queues->settings;
	bool is_new = loss->happened;
	for (size_t i = 0; i < ARRAY_LENGTH(tables->of); i++) {
		uint64_t before = queues->queued.tables.of[i];
		if (loss->affects[i]) {
			tables->of[i] = TABLE_HIDDEN;
		} else if (before == TABLE_HIDDEN) {
			loss_note(loss, i, "changes were hidden from the log until now");
		} else if (before != TABLE_UNCHECKED && before != tables->of[i]) {
			is_new = true;
			loss_note(loss, i,
				  "%s was truncated, rewritten, replaced or published anew",
				  i < settings->rule_count ? settings->rules[i]->qualified_table
							   : "a table");
		}
	}
	return is_new;
}

// A check runs ahead of the reader, which may yet store values from before what it found. So the
// tables count as hidden, and are flushed at each check, until the reader has passed that point.
static bool await_reader(struct queues *queues, const struct findings *findings,
			 const struct loss *loss, bool is_new) {
	if (is_new || !queues->awaits_reader)
		position_copy(&queues->awaited, &findings->end);
	queues->awaits_reader = affects_values(queues->settings, loss) &&
				!position_covers(&queues->queued.place.position, &queues->awaited);
	return queues->awaits_reader;
}

// A server that is down holds back the saved position, and with it a slot. If the database gave the
// slot up, every server would have to be flushed.
static int release_log(struct queues *queues, struct error *error) {
	int status = 0;
	for (struct server_queue *queue = queues->each;
	     queue < queues->each + queues->count && status == 0; queue++) {
		if (!queue->is_down || queue->server->is_router ||
		    queue_delivered(queue) == queue->added)
			continue;
		error_describe(error, "%s is down, and the slot is near max_slot_wal_keep_size",
			       queue->server->name);
		status = queues_apply_loss_policy(queues, *error, "that server", error);
		queues_schedule_flush(queues, queue);
	}
	return status;
}

int losses_take_findings(struct queues *queues, const struct findings *findings,
			 struct error *error) {
	struct loss loss = findings->hidden;
	struct table_states tables = findings->tables;
	queues_lock(queues);
	bool awaits = await_reader(queues, findings, &loss, compare_tables(queues, &tables, &loss));
	for (size_t i = 0; i < ARRAY_LENGTH(tables.of) && awaits; i++)
		tables.of[i] = loss.affects[i] ? TABLE_HIDDEN : tables.of[i];
	int status =
		loss.happened ? flush_lost_keys(queues, &loss, (struct lost_part){0}, error) : 0;
	if (status == 0 && findings->is_near_log_limit &&
	    queues->settings->on_loss == ON_LOSS_FLUSH)
		status = release_log(queues, error);
	if (status == 0) {
		queues->queued.tables = tables;
		queues->queued.step++;
	}
	queues_unlock(queues);
	return status < 0 ? status : awaits;
}
