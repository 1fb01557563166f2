// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/queues.h"

#include "common/base/assertions.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

// A scan adds nothing to a queue that is this long, so that live changes wait little behind it.
#define SCAN_QUEUE_BYTES (256 * KIBIBYTE)
#define PATIENCE_MS 5000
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
void queues_schedule_flush(struct queues *queues, struct server_queue *queue) {
	queue_replace_with_flush(queue);
	for (size_t i = 0; i < queues->count && queue->server->is_router; i++)
		queue_replace_with_flush(&queues->each[i]);
	eventfd_write(queues->wake_descriptor, 1);
}

int queues_apply_loss_policy(struct queues *queues, struct error cause, const char *what,
			     struct error *error) {
	if (queues->settings->on_loss == ON_LOSS_STOP)
		return error_set(error, -ENODATA,
				 "%.400s; run once with --on-loss flush to flush what may be stale",
				 cause.text);
	queues->counters->losses_total++;
	if (log_limits_allow(queues->loss_warnings, LOSS_LOG_LINES))
		log_warning("changes are lost, so %s will be flushed: %s", what, cause.text);
	return 0;
}

// A full queue makes the caller wait if its server is up. If the server is down, or too slow to
// take one batch in PATIENCE_MS, waiting would stall all the others, so the queue's changes are
// lost. So they are if too many are deferred.
static int wait_for_space(struct queues *queues, struct server_queue *queue, bool is_scanned,
			  uint64_t now_ms, struct error *error) {
	uint64_t limit_bytes = queues->settings->backlog_limit_bytes;
	bool is_patient = is_scanned || queues->settings->on_loss == ON_LOSS_STOP;
	if (is_scanned)
		limit_bytes = MIN(SCAN_QUEUE_BYTES, limit_bytes / 4);
	for (uint64_t completed = queue->completed;
	     byte_queue_length(&queue->changes) >= limit_bytes && !queue->is_down;) {
		if (queues->shutdown.requested)
			return -ECANCELED;
		if (!is_patient && queue->completed == completed &&
		    clock_steady_ms() > now_ms + PATIENCE_MS)
			break;
		pthread_cond_wait(&queues->changed, &queues->lock);
	}
	bool defers_too_many = byte_queue_length(&queue->deferred) >= limit_bytes;
	if (is_scanned || (byte_queue_length(&queue->changes) < limit_bytes && !defers_too_many))
		return 0;
	error_describe(error, "%s %s and its backlog is full; bring it back or raise backlog-limit",
		       queue->server->name,
		       defers_too_many ? "refuses deletes" : "is down or too slow");
	if (queues_apply_loss_policy(queues, *error,
				     queue->server->is_router ? "every server" : "that server",
				     error) < 0)
		return -ENODATA;
	queues_schedule_flush(queues, queue);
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

int queues_enqueue(struct queues *queues, struct server_queue *queue, const struct change *change,
		   struct error *error) {
	bool is_scanned = change->kind == CHANGE_SCANNED;
	ASSERT(holds_lock);
	uint64_t now_ms = clock_steady_ms();
	int status = wait_for_space(queues, queue, is_scanned, now_ms, error);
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
	return queue_add(queue, change, now_ms)
		       ? 0
		       : error_set(error, -ENOMEM, "out of memory; lower backlog-limit");
}

void queues_advance_locked(struct queues *queues, const struct log_place *place) {
	ASSERT(holds_lock);
	log_place_copy(&queues->queued.place, place);
	queues->queued.step++;
	if (queues->is_behind_earlier_run &&
	    position_covers(&place->position, &queues->furthest.position))
		queues->is_behind_earlier_run = false;
	for (size_t i = 0; i < queues->count; i++)
		position_drop_reached(&queues->each[i].skip_until, &place->position);
}

void queues_advance(struct queues *queues, const struct log_place *place) {
	queues_lock(queues);
	queues_advance_locked(queues, place);
	queues_unlock(queues);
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
