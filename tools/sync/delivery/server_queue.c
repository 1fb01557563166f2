// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/server_queue.h"

#include "common/base/assertions.h"
#include "common/base/clock.h"

#include <stdlib.h>

// Second deletes do not join a queue that is this long, so that first ones wait little behind them.
#define RELEASE_LIMIT_BYTES (256 * KIBIBYTE)
// An empty queue gives back its memory if it has more than this.
#define IDLE_CAPACITY_BYTES MEBIBYTE

void queue_open(struct server_queue *queue, const struct memlane_server *server,
		const struct sync_settings *settings) {
	queue->server = server;
	queue->settings = settings;
	queue->changes = queue->deferred = queue->second_deletes =
		byte_queue_growing(4 * settings->backlog_limit_bytes + GIBIBYTE);
	TAILQ_INIT(&queue->prefix_flushes);
}

static void drop_prefix_flushes(struct server_queue *queue) {
	for (struct prefix_flush *next, *each = TAILQ_FIRST(&queue->prefix_flushes); each;
	     each = next) {
		next = TAILQ_NEXT(each, link);
		free(each);
	}
	TAILQ_INIT(&queue->prefix_flushes);
}

void queue_close(struct server_queue *queue) {
	byte_queue_free(&queue->changes);
	byte_queue_free(&queue->deferred);
	byte_queue_free(&queue->second_deletes);
	drop_prefix_flushes(queue);
}

static bool push(struct byte_queue *list, const struct change *change) {
	if (byte_queue_reserve(list, change_packed_bytes(change)) == NULL)
		return false;
	change_pack(&list->bytes, change);
	return true;
}

static void pop(struct byte_queue *list, size_t bytes) {
	ASSERT(bytes <= byte_queue_length(list));
	byte_queue_consume(list, bytes);
	if (byte_queue_length(list) == 0 && list->bytes.capacity > IDLE_CAPACITY_BYTES)
		byte_queue_free(list);
}

// False if there is no second delete that is due by `due_ms`, or if memory is short.
static bool release_first(struct server_queue *queue, uint64_t due_ms, uint64_t now_ms) {
	struct span list = byte_queue_span(&queue->second_deletes);
	struct change change;
	if (!change_unpack(&list, &change) || change.read_ms > due_ms)
		return false;
	// If the server has been down since before the first delete, that one will come late
	// enough.
	bool is_needed =
		!queue->is_down ||
		change.read_ms <= queue->down_since_ms + queue->settings->second_delete_s * 1000;
	change.read_ms = now_ms;
	if (is_needed && !push(&queue->changes, &change))
		return false;
	queue->added += is_needed;
	pop(&queue->second_deletes, change_packed_bytes(&change));
	if (queue->second_released++ < queue->pending_second)
		queue->pending_added = queue->added;
	return true;
}

void queue_release_second_deletes(struct server_queue *queue, uint64_t now_ms) {
	while ((queue->is_down || byte_queue_length(&queue->changes) < RELEASE_LIMIT_BYTES) &&
	       release_first(queue, now_ms, now_ms))
		continue;
}

// Past backlog-limit the oldest goes early. To wait for it would hold up first deletes.
bool queue_add_second_delete(struct server_queue *queue, struct change change, uint64_t now_ms) {
	if (queue->settings->second_delete_s == 0)
		return true;
	if (byte_queue_length(&queue->second_deletes) >= queue->settings->backlog_limit_bytes)
		release_first(queue, UINT64_MAX, now_ms);
	change.holdoff_s = 0;
	change.read_ms = now_ms + queue->settings->second_delete_s * 1000;
	if (!push(&queue->second_deletes, &change))
		return false;
	queue->second_added++;
	return true;
}

// A set or a tombstone needs no second delete, since its version keeps an older row out.
bool queue_add(struct server_queue *queue, const struct change *change, uint64_t now_ms) {
	if (!push(&queue->changes, change))
		return false;
	queue->added++;
	return (change->kind != CHANGE_DELETE && change->kind != CHANGE_FLUSH_PREFIX) ||
	       queue_add_second_delete(queue, *change, now_ms);
}

void queue_complete(struct server_queue *queue, size_t count, size_t bytes) {
	queue->completed += count;
	pop(&queue->changes, bytes);
	ASSERT(byte_queue_length(&queue->changes) == 0 ? queue->completed == queue->added
						       : queue->completed < queue->added);
}

bool queue_defer(struct server_queue *queue, const struct change *change) {
	if (!push(&queue->deferred, change))
		return false;
	if (queue->deferred_count++ == 0)
		queue->first_deferred = queue->completed;
	return true;
}

void queue_drop_deferred(struct server_queue *queue, size_t bytes) {
	ASSERT(queue->deferred_count > 0);
	queue->deferred_count--;
	pop(&queue->deferred, bytes);
}

// However many losses there are, a prefix has one walk under way and at most one to come.
void queue_start_prefix_flush(struct server_queue *queue, const struct change *change) {
	struct prefix_flush *flush = TAILQ_FIRST(&queue->prefix_flushes);
	while (flush != NULL &&
	       !span_equal((struct span){flush->prefix, flush->length}, change->key))
		flush = TAILQ_NEXT(flush, link);
	if (flush == NULL) {
		flush = malloc(sizeof(*flush));
		if (flush == NULL) {
			queue_replace_with_flush(queue);
			return;
		}
		*flush = (struct prefix_flush){.completed = queue->completed,
					       .length = change->key.length};
		memcpy(flush->prefix, change->key.data, flush->length);
		TAILQ_INSERT_TAIL(&queue->prefix_flushes, flush, link);
	} else if (flush->cursor != 0 && !flush->walks_again) {
		flush->walks_again = true;
		flush->again_completed = queue->completed;
	}
	queue_complete(queue, 1, change_packed_bytes(change));
}

// A flush takes rows and tombstones from the server. Scans matter only if it can take theirs.
static void note_flushed_rows(struct server_queue *queue, struct span prefix, bool is_complete) {
	for (size_t i = 0; i < queue->settings->rule_count; i++) {
		const struct rule *rule = queue->settings->rules[i];
		for (size_t key = 0; rule->bootstrap && key < rule->key_texts.count; key++) {
			char storage[MEMLANE_KEY_LIMIT_BYTES];
			struct span own =
				rule_key_prefix(rule, key, buffer_fixed(storage, sizeof(storage)));
			if (!span_starts_with(own, prefix) && !span_starts_with(prefix, own))
				continue;
			queue->scan_cutoff_ms = clock_steady_ms();
			queue->needs_scan |= is_complete;
		}
	}
}

void queue_step_prefix_flush(struct server_queue *queue, uint64_t cursor) {
	struct prefix_flush *flush = TAILQ_FIRST(&queue->prefix_flushes);
	note_flushed_rows(queue, (struct span){flush->prefix, flush->length}, cursor == 0);
	TAILQ_REMOVE(&queue->prefix_flushes, flush, link);
	flush->cursor = cursor;
	if (cursor == 0) {
		queue->prefixes_flushed++;
		if (!flush->walks_again) {
			free(flush);
			return;
		}
		flush->walks_again = false;
		flush->completed = flush->again_completed;
	}
	TAILQ_INSERT_TAIL(&queue->prefix_flushes, flush, link);
}

void queue_widen_prefix_flushes(struct server_queue *queue) {
	drop_prefix_flushes(queue);
	queue->owes_flush = true;
}

void queue_replace_with_flush(struct server_queue *queue) {
	uint64_t delay_ms = queue->settings->second_delete_s * 1000;
	queue_close(queue);
	queue->completed = queue->added;
	queue->second_released = queue->second_added;
	queue->deferred_count = 0;
	queue->generation++;
	queue->owes_flush = !queue->server->is_router;
	queue->second_flush_ms =
		queue->owes_flush && delay_ms > 0 ? clock_steady_ms() + delay_ms : 0;
	queue->needs_scan = true;
}

bool queue_owes_any_flush(const struct server_queue *queue) {
	return queue->owes_flush || queue->second_flush_ms != 0;
}

uint64_t queue_delivered(const struct server_queue *queue) {
	uint64_t count = queue->deferred_count > 0 ? queue->first_deferred : queue->completed;
	for (const struct prefix_flush *flush = TAILQ_FIRST(&queue->prefix_flushes); flush != NULL;
	     flush = TAILQ_NEXT(flush, link))
		count = MIN(count, flush->completed);
	return count;
}

static void copy_progress(struct progress *target, const struct progress *source) {
	ASSERT(target->step <= source->step);
	target->step = source->step;
	log_place_copy(&target->place, &source->place);
	target->tables = source->tables;
}

// Only one position is pending at a time, not one for each commit, so that an outage of any length
// costs the same memory. The second round lets an empty queue reach the reader's position at once.
void queue_update_progress(struct server_queue *queue, const struct progress *queued) {
	for (int round = 0; round < 2 && queue->second_released >= queue->pending_second &&
			    queue_delivered(queue) >= queue->pending_added;
	     round++) {
		copy_progress(&queue->reached, &queue->pending);
		copy_progress(&queue->pending, queued);
		queue->pending_added = queue->added;
		queue->pending_second = queue->second_added;
	}
}

// Skipping ends at the partition's first
// commit that is not before the saved one, so GTIDs out of order can cause a repeat, but no gap.
bool queue_already_has(const struct server_queue *queue, const struct commit_id *commit) {
	return commit != NULL && position_has(&queue->skip_until, commit);
}
