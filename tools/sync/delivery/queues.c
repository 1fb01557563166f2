// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/queues.h"

#include "common/base/assertions.h"
#include "common/base/random.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

// A scan adds nothing to a queue that is this long, so that live changes wait little behind it.
#define SCAN_QUEUE_BYTES (256 * KIBIBYTE)
#define CHANGED_KEY_LIMIT 100000

static _Thread_local bool holds_lock;

void queues_lock(struct queues *queues) {
	ASSERT(!holds_lock);
	pthread_mutex_lock(&queues->lock);
	holds_lock = true;
}

void queues_unlock(struct queues *queues) {
	ASSERT(holds_lock);
	holds_lock = false;
	pthread_mutex_unlock(&queues->lock);
}

bool queues_are_locked(void) {
	return holds_lock;
}

static bool same_region(const char *left, const char *right) {
	return left == right || (left != NULL && right != NULL && strcasecmp(left, right) == 0);
}

int queues_open(struct queues *queues, struct error *error) {
	size_t count = memlane_config_server_count(queues->cluster);
	pthread_mutex_init(&queues->lock, NULL);
	pthread_cond_init(&queues->changed, NULL);
	queues->each = calloc(count, sizeof(struct server_queue));
	queues->by_index = calloc(count, sizeof(struct server_queue *));
	queues->wake_descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!queues->each || !queues->by_index || queues->wake_descriptor < 0)
		return error_set(error, -errno, "cannot set up: %s", strerror(errno));
	for (size_t i = 0; i < count; i++) {
		const struct memlane_server *server = memlane_config_server(queues->cluster, i);
		if (!same_region(server->region, memlane_config_region(queues->cluster, NULL)))
			continue;
		queues->by_index[i] = &queues->each[queues->count++];
		queue_open(queues->by_index[i], server, queues->settings);
	}
	return 0;
}

void queues_close(struct queues *queues) {
	for (size_t i = 0; i < queues->count; i++)
		queue_close(&queues->each[i]);
	free(queues->each);
	free(queues->by_index);
	if (queues->wake_descriptor > 0)
		close(queues->wake_descriptor);
}

struct memlane_request change_request(const struct change *change) {
	static const enum memlane_verb verbs[] = {
		[CHANGE_DELETE] = MEMLANE_DELETE,    [CHANGE_SET] = MEMLANE_SET,
		[CHANGE_TOMBSTONE] = MEMLANE_DELETE, [CHANGE_UNMARK] = MEMLANE_UNMARK,
		[CHANGE_SCANNED] = MEMLANE_SET,
	};
	return *MEMLANE_REQUEST(.verb = verbs[change->kind],
				.options = MEMLANE_WHOLE_REGION | MEMLANE_DIRECT,
				.key = change->key.data, .key_length = change->key.length,
				.value = change->value.data, .value_length = change->value.length,
				.flags = change->flags, .version = change->version,
				.ttl_s = change->ttl_s, .holdoff_s = change->holdoff_s);
}

// A router cannot be flushed, and it places keys by a hash of its own. So if a router's queue is
// lost, any server may be stale, and all are flushed.
static void schedule_flush(struct queues *queues, struct server_queue *queue) {
	queue_replace_with_flush(queue);
	for (size_t i = 0; i < queues->count && queue->server->is_router; i++)
		queue_replace_with_flush(&queues->each[i]);
	eventfd_write(queues->wake_descriptor, 1);
}

// Returns 0 if the caller is to flush `what`.
static int apply_loss_policy(struct queues *queues, struct error cause, const char *what,
			     struct error *error) {
	if (queues->settings->on_loss == ON_LOSS_STOP)
		return error_set(error, -ENODATA,
				 "%.400s; run once with --on-loss flush to flush what may be stale",
				 cause.text);
	queues->counters->losses_total++;
	size_t line = 0;
	while (line < LOSS_LOG_LINES && !log_limit_allows(&queues->loss_warnings[line]))
		line++;
	if (line < LOSS_LOG_LINES)
		log_warning("changes are lost, so %s will be flushed: %s", what, cause.text);
	return 0;
}

// A full queue makes the caller wait if its server is up. If the server is down, waiting would
// stall all the others, so the queue's changes are lost. So they are if too many are deferred.
static int wait_for_space(struct queues *queues, struct server_queue *queue, bool is_scanned,
			  struct error *error) {
	ASSERT(holds_lock);
	uint64_t limit_bytes = queues->settings->backlog_limit_bytes;
	if (is_scanned)
		limit_bytes = MIN(SCAN_QUEUE_BYTES, limit_bytes / 4);
	while (byte_queue_length(&queue->changes) >= limit_bytes && !queue->is_down) {
		if (queues->shutdown.requested)
			return -ECANCELED;
		pthread_cond_wait(&queues->changed, &queues->lock);
	}
	bool defers_too_many = byte_queue_length(&queue->deferred) >= limit_bytes;
	if (is_scanned || (byte_queue_length(&queue->changes) < limit_bytes && !defers_too_many))
		return 0;
	error_describe(error, "%s %s and its backlog is full; bring it back or raise backlog-limit",
		       queue->server->name, defers_too_many ? "refuses deletes" : "is down");
	if (apply_loss_policy(queues, *error,
			      queue->server->is_router ? "every server" : "that server", error) < 0)
		return -ENODATA;
	schedule_flush(queues, queue);
	return 0;
}

// If the key cannot be noted, the cutoff drops the whole chunk, and the table is scanned again.
static void note_changed_key(struct server_queue *queue, struct span key) {
	if (queue->changed_keys == NULL)
		queue->changed_keys = json_object();
	if (json_object_size(queue->changed_keys) >= CHANGED_KEY_LIMIT ||
	    json_object_setn_new_nocheck(queue->changed_keys, key.data, key.length, json_true()) <
		    0)
		queue->scan_cutoff_ms = clock_steady_ms();
}

static int enqueue(struct queues *queues, struct server_queue *queue, const struct change *change,
		   struct error *error) {
	bool is_scanned = change->kind == CHANGE_SCANNED;
	int status = wait_for_space(queues, queue, is_scanned, error);
	if (status < 0)
		return status;
	if (is_scanned) {
		queue->needs_scan |= queue->is_down;
		if (queue->is_down ||
		    json_object_getn(queue->changed_keys, change->key.data, change->key.length))
			return 0;
	} else if (queues->chunk_is_open) {
		note_changed_key(queue, change->key);
	}
	if (queue->added == queue->completed)
		eventfd_write(queues->wake_descriptor, 1);
	return queue_add(queue, change, clock_steady_ms())
		       ? 0
		       : error_set(error, -ENOMEM, "out of memory; lower backlog-limit");
}

// Whether the server got this commit before the restart. Skipping ends at the partition's first
// commit that is not before the saved one, so GTIDs out of order can cause a repeat, but no gap.
static bool already_has(const struct server_queue *queue, const struct commit_id *commit) {
	return commit != NULL && position_has(&queue->skip_until, commit);
}

static void take_sample(struct queues *queues, const struct server_queue *queue,
			const struct change *change) {
	uint64_t rate = queues->settings->verify_rate;
	if (rate == 0 || change->read_ms < queues->next_sample_ms ||
	    change->kind == CHANGE_SCANNED || change->kind == CHANGE_UNMARK)
		return;
	queues->next_sample_ms = change->read_ms + 1000 / rate;
	struct sample *sample = &queues->samples[queues->sample_count++ % SAMPLE_LIMIT];
	*sample = (struct sample){
		.key_bytes = change->key.length,
		.kind = change->kind,
		.version = change->version,
		.read_ms = change->read_ms,
		.queue = queue,
		.added = queue->added,
	};
	memcpy(sample->key, change->key.data, change->key.length);
}

static int enqueue_for_owners(struct queues *queues, const struct change *change,
			      const struct commit_id *commit, struct error *error) {
	const struct memlane_server *owners[OWNER_LIMIT];
	struct memlane_request request = change_request(change);
	size_t count = memlane_config_owners(queues->cluster, NULL, &request, owners, OWNER_LIMIT);
	size_t sampled = random_below(&queues->random, count);
	for (size_t i = 0; i < MIN(count, OWNER_LIMIT); i++) {
		struct server_queue *queue = queues->by_index[owners[i]->index];
		if (queue == NULL)
			return error_set(error, -EINVAL, "%s is in two regions; give it one",
					 owners[i]->name);
		if (already_has(queue, commit))
			continue;
		int status = enqueue(queues, queue, change, error);
		if (status < 0)
			return status;
		if (i == sampled)
			take_sample(queues, queue, change);
	}
	return 0;
}

// Applications that have yet to get a new cluster file still read a key where it was, and so do all
// if the file is changed back.
static int enqueue_for_former_owners(struct queues *queues, const struct change *change,
				     const struct commit_id *commit, struct error *error) {
	const struct memlane_server *owners[OWNER_LIMIT];
	size_t count = memlane_config_former_owners(queues->cluster, NULL, change->key.data,
						    change->key.length, owners, OWNER_LIMIT);
	struct change delete = change_as_delete(change);
	int status = 0;
	for (size_t i = 0; i < MIN(count, OWNER_LIMIT) && status == 0; i++) {
		struct server_queue *queue = queues->by_index[owners[i]->index];
		if (queue != NULL && !already_has(queue, commit))
			status = enqueue(queues, queue, &delete, error);
	}
	return status;
}

int queues_add(struct queues *queues, const struct collector *collector,
	       const struct commit_id *commit, bool as_deletes, struct error *error) {
	if (collector->changes.overflowed)
		return error_set(error, -ENOMEM, "the changes of one commit do not fit in memory");
	struct span changes = buffer_span(&collector->changes);
	int status = 0;
	uint64_t count = 0;
	for (struct change change; status == 0 && change_unpack(&changes, &change); count++) {
		if (as_deletes && change.kind != CHANGE_UNMARK)
			change = change_as_delete(&change);
		if (change.kind == CHANGE_DELETE)
			change.holdoff_s = (uint32_t)queues->settings->holdoff_s;
		// One change at a time, so that a large commit does not keep the sender waiting.
		queues_lock(queues);
		if (change.kind != CHANGE_UNMARK && change.kind != CHANGE_SCANNED)
			status = enqueue_for_former_owners(queues, &change, commit, error);
		if (status == 0)
			status = enqueue_for_owners(queues, &change, commit, error);
		queues_unlock(queues);
	}
	queues->counters->changes_total += commit != NULL ? count : 0;
	return status == 0 && collector->loss.happened
		       ? queues_lose(queues, &collector->loss, commit, error)
		       : status;
}

static void advance(struct queues *queues, const struct log_place *place) {
	ASSERT(holds_lock);
	log_place_copy(&queues->queued.place, place);
	queues->queued.step++;
	for (size_t i = 0; i < queues->count; i++)
		position_drop_reached(&queues->each[i].skip_until, &place->position);
}

void queues_advance(struct queues *queues, const struct log_place *place) {
	queues_lock(queues);
	advance(queues, place);
	queues_unlock(queues);
}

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

// A flush goes straight to the server, so it could overtake a value on its way through a router.
static bool router_may_hold_values(const struct queues *queues, const struct loss *loss) {
	bool has_values = false, router_is_busy = false;
	for (size_t i = 0; i < queues->settings->rule_count; i++) {
		const struct rule *rule = queues->settings->rules[i];
		has_values |= loss_affects(loss, rule) && rule->action == ACTION_UPDATE;
	}
	for (const struct server_queue *queue = queues->each; queue < queues->each + queues->count;
	     queue++)
		router_is_busy |= queue->server->is_router && queue->completed < queue->added;
	return has_values && router_is_busy;
}

// What was lost: a commit, or else the log up to a position. With neither, every server lacks it.
struct lost_part {
	const struct commit_id *commit;
	const struct position *until;
};

// Partitions interleave differently in each run, so each of two servers can lead in a different
// one. A server has had the log up to a position only if it has reached that in all of them.
static bool lacks(const struct server_queue *queue, struct lost_part part) {
	return part.until != NULL ? !position_covers(&queue->skip_until, part.until)
				  : !already_has(queue, part.commit);
}

static int enqueue_flushes(struct queues *queues, struct server_queue *queue, struct span list,
			   struct error *error) {
	int status = 0;
	for (struct change flush; status == 0 && change_unpack(&list, &flush);)
		status = enqueue(queues, queue, &flush, error);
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
	ASSERT(holds_lock);
	const struct server_queue *end = queues->each + queues->count;
	bool any_lacks = false, router_lacks = false;
	for (const struct server_queue *queue = queues->each; queue < end; queue++) {
		any_lacks |= lacks(queue, part);
		router_lacks |= lacks(queue, part) && queue->server->is_router;
	}
	if (!any_lacks)
		return 0;
	struct buffer list = buffer_growing(16 * MEBIBYTE);
	bool by_prefix = list_prefixes(queues->settings, loss, &list) &&
			 !router_may_hold_values(queues, loss);
	int status = apply_loss_policy(queues, loss->cause,
				       by_prefix ? describe_prefixes(buffer_span(&list)).text
						 : "the servers that lack them",
				       error);
	for (struct server_queue *queue = queues->each; queue < end && status == 0; queue++) {
		if (!router_lacks && !lacks(queue, part))
			continue;
		if (!by_prefix)
			schedule_flush(queues, queue);
		else if (!queue->server->is_router)
			status = enqueue_flushes(queues, queue, buffer_span(&list), error);
	}
	buffer_free(&list);
	return status;
}

int queues_lose(struct queues *queues, const struct loss *loss, const struct commit_id *commit,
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

int queues_lose_log(struct queues *queues, struct log_place *place, const struct position *fallback,
		    bool is_another, struct error *error) {
	struct loss loss = {0};
	loss_note(&loss, ALL_KEYS, "%s", error->text);
	queues_lock(queues);
	const struct position *nearest = is_another ? NULL : nearest_saved_position(queues);
	int status = flush_lost_keys(queues, &loss, (struct lost_part){.until = nearest}, error);
	if (status == 0) {
		if (nearest == NULL)
			position_copy(&place->position, fallback);
		else
			position_set_all(&place->position, nearest);
		place->rereads = false;
		place->mark = is_another ? (struct log_mark){0} : place->mark;
		for (size_t i = 0; i < queues->count && is_another; i++)
			queues->each[i].skip_until.count = 0;
		advance(queues, place);
	}
	queues_unlock(queues);
	return status;
}

int queues_take_findings(struct queues *queues, const struct findings *findings,
			 struct error *error) {
	struct loss loss = findings->hidden;
	struct table_states tables = findings->tables;
	queues_lock(queues);
	for (size_t i = 0; i < ARRAY_LENGTH(tables.of); i++) {
		uint64_t before = queues->queued.tables.of[i];
		if (findings->hidden.affects[i])
			tables.of[i] = TABLE_HIDDEN;
		else if (tables.of[i] == TABLE_UNCHECKED)
			tables.of[i] = before;
		else if (before == TABLE_HIDDEN)
			loss_note(&loss, i, "changes were hidden from the log until now");
		else if (before != TABLE_UNCHECKED && before != tables.of[i])
			loss_note(&loss, i,
				  "%s was rewritten, replaced, or published anew, which the log "
				  "does not show",
				  i < queues->settings->rule_count
					  ? queues->settings->rules[i]->qualified_table
					  : "a table");
	}
	int status =
		loss.happened ? flush_lost_keys(queues, &loss, (struct lost_part){0}, error) : 0;
	if (status == 0) {
		queues->queued.tables = tables;
		queues->queued.step++;
	}
	queues_unlock(queues);
	return status;
}

void queues_set_chunk_open(struct queues *queues, bool is_open) {
	queues_lock(queues);
	ASSERT(queues->chunk_is_open != is_open);
	queues->chunk_is_open = is_open;
	for (size_t i = 0; i < queues->count; i++) {
		json_decref(queues->each[i].changed_keys);
		queues->each[i].changed_keys = NULL;
	}
	queues_unlock(queues);
}

int queues_await_scan(struct queues *queues) {
	queues_lock(queues);
	for (size_t i = 0; i < queues->count; i++) {
		struct server_queue *queue = &queues->each[i];
		uint64_t added = queue->added;
		while (queue->completed < added && !queue->is_down && !queues->shutdown.requested)
			pthread_cond_wait(&queues->changed, &queues->lock);
		queue->needs_scan |= queue->is_down;
	}
	queues_unlock(queues);
	return queues->shutdown.requested ? -ECANCELED : 0;
}
