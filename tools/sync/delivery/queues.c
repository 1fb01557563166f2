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
// An empty queue gives back its memory if it has more than this.
#define IDLE_CAPACITY_BYTES MEBIBYTE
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
		struct server_queue *queue = queues->by_index[i] = &queues->each[queues->count++];
		queue->server = server;
		queue->changes =
			byte_queue_growing(2 * queues->settings->backlog_limit_bytes + GIBIBYTE);
		queue->deferred =
			byte_queue_growing(4 * queues->settings->backlog_limit_bytes + GIBIBYTE);
	}
	return 0;
}

void queues_close(struct queues *queues) {
	for (size_t i = 0; i < queues->count; i++) {
		byte_queue_free(&queues->each[i].changes);
		byte_queue_free(&queues->each[i].deferred);
	}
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

void queue_complete(struct server_queue *queue, size_t count, size_t bytes) {
	ASSERT(holds_lock && bytes <= byte_queue_length(&queue->changes));
	queue->completed += count;
	byte_queue_consume(&queue->changes, bytes);
	bool is_empty = byte_queue_length(&queue->changes) == 0;
	ASSERT(is_empty ? queue->completed == queue->added : queue->completed < queue->added);
	if (is_empty && queue->changes.bytes.capacity > IDLE_CAPACITY_BYTES)
		byte_queue_free(&queue->changes);
}

bool queue_defer(struct server_queue *queue, const struct change *change) {
	ASSERT(holds_lock);
	if (byte_queue_reserve(&queue->deferred, change_packed_bytes(change)) == NULL)
		return false;
	change_pack(&queue->deferred.bytes, change);
	if (queue->deferred_count++ == 0)
		queue->first_deferred = queue->completed;
	return true;
}

void queue_drop_deferred(struct server_queue *queue, size_t bytes) {
	ASSERT(holds_lock && queue->deferred_count > 0);
	byte_queue_consume(&queue->deferred, bytes);
	if (--queue->deferred_count == 0)
		byte_queue_free(&queue->deferred);
}

uint64_t queue_delivered(const struct server_queue *queue) {
	ASSERT(holds_lock);
	return queue->deferred_count > 0 ? queue->first_deferred : queue->completed;
}

// Only one position is pending at a time, not one for each commit, so that an outage of any length
// costs the same memory. The second round lets an empty queue reach the reader's position at once.
void queue_update_progress(struct server_queue *queue, const struct queues *queues) {
	ASSERT(holds_lock);
	for (int round = 0; round < 2 && queue_delivered(queue) >= queue->pending_added; round++) {
		ASSERT(queue->reached.step <= queue->pending.step);
		queue->reached.step = queue->pending.step;
		position_copy(&queue->reached.position, &queue->pending.position);
		queue->pending.step = queues->read_step;
		position_copy(&queue->pending.position, &queues->read);
		queue->pending_added = queue->added;
	}
}

static void replace_with_flush(struct server_queue *queue) {
	queue_complete(queue, queue->added - queue->completed, byte_queue_length(&queue->changes));
	byte_queue_free(&queue->deferred);
	queue->deferred_count = 0;
	queue->generation++;
	queue->owes_flush = !queue->server->is_router;
	queue->needs_scan = true;
}

// A router cannot be flushed, and it places keys by a hash of its own. So if a router's queue is
// lost, any server may be stale, and all are flushed.
static void schedule_flush(struct queues *queues, struct server_queue *queue) {
	replace_with_flush(queue);
	for (size_t i = 0; i < queues->count && queue->server->is_router; i++)
		replace_with_flush(&queues->each[i]);
	eventfd_write(queues->wake_descriptor, 1);
}

// Returns 0 if the caller is to flush. `error` holds the cause of the loss.
static int apply_loss_policy(struct queues *queues, const char *advice, struct error *error) {
	struct error cause = *error;
	if (queues->settings->on_loss == ON_LOSS_STOP)
		return error_set(error, -ENODATA,
				 "%s; %srun once with --on-loss flush to empty the caches that may "
				 "be stale",
				 cause.text, advice);
	queues->counters.losses_total++;
	log_warning("%s; flushing the servers that may be stale", cause.text);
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
	error_describe(error, "%s %s and its backlog is full", queue->server->name,
		       defers_too_many ? "refuses deletes" : "is down");
	if (apply_loss_policy(queues, "bring it back, raise backlog-limit, or ", error) < 0)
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
	if (byte_queue_reserve(&queue->changes, change_packed_bytes(change)) == NULL)
		return error_set(error, -ENOMEM, "out of memory; lower backlog-limit");
	change_pack(&queue->changes.bytes, change);
	if (queue->added++ == queue->completed)
		eventfd_write(queues->wake_descriptor, 1);
	return 0;
}

// Whether the server got this commit before the restart. Skipping ends at the partition's first
// commit that is not before the saved one, so GTIDs out of order can cause a repeat, but no gap.
static bool already_has(const struct server_queue *queue, const struct commit_id *commit) {
	const struct commit_id *last =
		commit ? position_find(&queue->skip_until, commit->partition) : NULL;
	if (last == NULL || commit->sequence < last->sequence)
		return last != NULL;
	return commit->sequence == last->sequence && commit->server_id == last->server_id;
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

int queues_add(struct queues *queues, struct span changes, const struct commit_id *commit,
	       bool as_deletes, struct error *error) {
	int status = 0;
	uint64_t count = 0;
	for (struct change change; status == 0 && change_unpack(&changes, &change); count++) {
		if (as_deletes && change.kind != CHANGE_UNMARK)
			change = change_as_delete(&change);
		if (change.kind == CHANGE_DELETE)
			change.holdoff_s = (uint32_t)queues->settings->holdoff_s;
		// One change at a time, so that a large commit does not keep the sender waiting.
		queues_lock(queues);
		status = enqueue_for_owners(queues, &change, commit, error);
		queues_unlock(queues);
	}
	queues->counters.changes_total += commit != NULL ? count : 0;
	return status;
}

static void advance(struct queues *queues, const struct position *position) {
	ASSERT(holds_lock);
	position_copy(&queues->read, position);
	queues->read_step++;
	for (size_t i = 0; i < queues->count; i++)
		position_drop_reached(&queues->each[i].skip_until, position);
}

void queues_advance(struct queues *queues, const struct position *position) {
	queues_lock(queues);
	advance(queues, position);
	queues_unlock(queues);
}

int queues_lose_commit(struct queues *queues, const struct commit_id *commit, struct error *error) {
	if (apply_loss_policy(queues, "", error) < 0)
		return -ENODATA;
	queues_lock(queues);
	for (size_t i = 0; i < queues->count; i++)
		if (!already_has(&queues->each[i], commit))
			schedule_flush(queues, &queues->each[i]);
	queues_unlock(queues);
	return 0;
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

// Partitions interleave differently in each run, so each of two servers can lead in a different
// one. A server is spared the flush only if it has reached the new position in all of them.
int queues_lose_log(struct queues *queues, struct position *position,
		    const struct position *fallback, struct error *error) {
	if (apply_loss_policy(queues, "", error) < 0)
		return -ENODATA;
	queues_lock(queues);
	const struct position *nearest = nearest_saved_position(queues);
	for (size_t i = 0; i < queues->count; i++)
		if (nearest == NULL || !position_covers(&queues->each[i].skip_until, nearest))
			schedule_flush(queues, &queues->each[i]);
	if (nearest == NULL)
		position_copy(position, fallback);
	else
		position_set_all(position, nearest);
	advance(queues, position);
	queues_unlock(queues);
	return 0;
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
