// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/sender.h"

#include "common/base/assertions.h"

#include <errno.h>
#include <stdlib.h>

#define BATCH_CHANGES 1024
#define BATCH_BYTES (256 * KIBIBYTE)
#define RETRY_MS 100
#define FLUSH_RETRY_MS 1000
// A batch has no deadline of its own, so that no answer of a slow server is thrown away. The
// library still gives up on a server that is silent for tcp-timeout-ms.
#define BATCH_TIMEOUT_MS (24 * 3600 * 1000)
// A longer value is tried once, and then sent as a delete. Its length may be why the batch failed,
// and it would then block the queue for ever.
#define RETRIED_VALUE_LIMIT_BYTES MEBIBYTE
// Half of the least tombstone-ttl, so no tombstone can expire between a row's read and its store.
#define SCANNED_ROW_LIFE_MS 5000

enum batch_kind {
	BATCH_NONE,
	BATCH_OF_CHANGES,
	BATCH_OF_DEFERRED,
	BATCH_PREFIX_STEP,
	BATCH_FLUSH,
	BATCH_PROBE, // one get, to learn whether the server answers
};

struct sender {
	struct queues *queues;
	struct server_queue *queue;
	struct memlane_batch *batch;
	enum batch_kind in_flight;
	struct buffer changes; // a copy of the queue's front, since the queue moves when it grows
	struct prefix_flush step; // a copy too
	uint64_t generation; // the queue's, when the copy was made
	uint64_t retry_ms;
	uint64_t deferred_due_ms;
	uint64_t flush_due_ms; // after the server has refused one
	enum batch_kind last_kind; // so that the kinds take turns
	uint64_t started_ms;
	bool as_delete[BATCH_CHANGES]; // which of the queue's first changes are sent as deletes
	bool used_router;
	bool avoids_router; // after a failure, which may have been the router's
	struct log_limit warnings;
};

// Returns the server's router if the request should go through it, and otherwise the server. The
// library lists a key's owners in the same order with routers and without. So if the two lists
// are equally long, a server's router has the server's index.
static const struct memlane_server *next_hop(const struct sender *sender,
					     struct memlane_request request) {
	const struct memlane_config *cluster = sender->queues->cluster;
	const struct memlane_server *server = sender->queue->server;
	if (sender->queues->settings->route == ROUTE_DIRECT || sender->avoids_router)
		return server;
	const struct memlane_server *direct[OWNER_LIMIT], *routed[OWNER_LIMIT];
	size_t count = memlane_config_owners(cluster, NULL, &request, direct, OWNER_LIMIT);
	request.options &= ~(uint32_t)MEMLANE_DIRECT;
	if (count != memlane_config_owners(cluster, NULL, &request, routed, OWNER_LIMIT))
		return server;
	for (size_t i = 0; i < MIN(count, OWNER_LIMIT); i++)
		if (direct[i] == server)
			return routed[i];
	return server;
}

// If a row is deleted after a scan has read it, only the tombstone keeps the old row out of the
// cache. So a scanned row is unsafe once a tombstone may have expired, or gone in a crash or flush.
static bool is_unsafe_row(const struct server_queue *queue, const struct change *change,
			  uint64_t now_ms) {
	return change->kind == CHANGE_SCANNED && (change->read_ms <= queue->scan_cutoff_ms ||
						  change->read_ms + SCANNED_ROW_LIFE_MS < now_ms);
}

static bool goes_in_batch(const struct server_queue *queue, const struct change *change,
			  uint64_t now_ms) {
	return change->kind != CHANGE_FLUSH_PREFIX && !is_unsafe_row(queue, change, now_ms);
}

// Starts the prefix flushes and drops the unsafe rows that are at the front of the queue.
static void clear_front(struct sender *sender, uint64_t now_ms) {
	struct server_queue *queue = sender->queue;
	for (;;) {
		struct span rest = byte_queue_span(&queue->changes);
		struct change change;
		if (!change_unpack(&rest, &change) || goes_in_batch(queue, &change, now_ms))
			return;
		if (change.kind == CHANGE_FLUSH_PREFIX) {
			queue_start_prefix_flush(queue, &change);
		} else {
			queue_complete(queue, 1, change_packed_bytes(&change));
			queue->needs_scan = true;
		}
		memset(sender->as_delete, 0, sizeof(sender->as_delete));
	}
}

// Copies a batch off the front of a list.
static void copy_batch(struct sender *sender, const struct byte_queue *list, uint64_t now_ms) {
	struct span rest = byte_queue_span(list), batch = {rest.data, 0};
	struct change change;
	for (size_t count = 0; count < BATCH_CHANGES && batch.length < BATCH_BYTES; count++) {
		if (!change_unpack(&rest, &change) ||
		    !goes_in_batch(sender->queue, &change, now_ms))
			break;
		batch.length += change_packed_bytes(&change);
	}
	buffer_truncate(&sender->changes, 0);
	buffer_append(&sender->changes, batch);
}

// The first kind that has work after the kind that was sent last, so that none starves another.
static enum batch_kind take_turn(const struct sender *sender, uint64_t now_ms) {
	const struct server_queue *queue = sender->queue;
	const bool has_work[] = {
		[BATCH_OF_CHANGES] = byte_queue_length(&queue->changes) > 0,
		[BATCH_OF_DEFERRED] =
			queue->deferred_count > 0 && now_ms >= sender->deferred_due_ms,
		[BATCH_PREFIX_STEP] = !TAILQ_EMPTY(&queue->prefix_flushes),
	};
	for (size_t i = 1; i <= ARRAY_LENGTH(has_work); i++) {
		enum batch_kind kind = (sender->last_kind + i) % ARRAY_LENGTH(has_work);
		if (has_work[kind])
			return kind;
	}
	return queue->is_down ? BATCH_PROBE : BATCH_NONE;
}

static enum batch_kind choose_batch(struct sender *sender, uint64_t now_ms) {
	struct server_queue *queue = sender->queue;
	ASSERT(queues_are_locked());
	queue_release_second_deletes(queue, now_ms);
	clear_front(sender, now_ms);
	if (sender->generation != queue->generation)
		memset(sender->as_delete, 0, sizeof(sender->as_delete));
	sender->generation = queue->generation;
	bool second_is_due = queue->second_flush_ms != 0 && now_ms >= queue->second_flush_ms;
	if ((queue->owes_flush || second_is_due) && now_ms >= sender->flush_due_ms)
		return BATCH_FLUSH;
	if (queue->needs_scan && !queue->is_down && queue_delivered(queue) == queue->completed) {
		queue->needs_scan = false;
		sender->queues->scan_epoch++;
	}
	enum batch_kind kind = take_turn(sender, now_ms);
	if (kind == BATCH_NONE || kind == BATCH_PROBE)
		return kind;
	if (kind == BATCH_PREFIX_STEP)
		sender->step = *TAILQ_FIRST(&queue->prefix_flushes);
	else
		copy_batch(sender, kind == BATCH_OF_CHANGES ? &queue->changes : &queue->deferred,
			   now_ms);
	return sender->last_kind = kind;
}

// Results are matched to changes by index, so the batch ends at a change that cannot be added.
static void add_changes(struct sender *sender) {
	struct span rest = buffer_span(&sender->changes);
	struct change change;
	for (size_t i = 0; memlane_batch_count(sender->batch) == i && change_unpack(&rest, &change);
	     i++) {
		bool is_deferred = sender->in_flight == BATCH_OF_DEFERRED;
		if (!is_deferred && sender->as_delete[i])
			change = change_as_delete(&change);
		struct memlane_request request = change_request(&change);
		request.server = is_deferred ? sender->queue->server : next_hop(sender, request);
		sender->used_router |= request.server != sender->queue->server;
		memlane_batch_add(sender->batch, &request);
	}
}

static void start_batch(struct sender *sender) {
	const struct memlane_server *server = sender->queue->server;
	struct memlane_batch *batch = sender->batch;
	memlane_batch_clear(batch);
	sender->used_router = false;
	if (sender->in_flight == BATCH_OF_CHANGES || sender->in_flight == BATCH_OF_DEFERRED)
		add_changes(sender);
	else if (sender->in_flight == BATCH_PREFIX_STEP)
		memlane_batch_add(batch,
				  MEMLANE_REQUEST(.verb = MEMLANE_FLUSH_PREFIX,
						  .key = sender->step.prefix,
						  .key_length = sender->step.length,
						  .cas = sender->step.cursor, .server = server));
	else if (sender->in_flight == BATCH_FLUSH)
		memlane_batch_add(batch, MEMLANE_REQUEST(.verb = MEMLANE_FLUSH, .server = server));
	else
		memlane_batch_add(batch,
				  MEMLANE_REQUEST(.verb = MEMLANE_GET, .key = "memlane-sync:probe",
						  .options = MEMLANE_OVER_TCP, .server = server));
	if (memlane_batch_count(batch) == 0 || memlane_batch_start(batch) != MEMLANE_OK)
		sender->in_flight = BATCH_NONE;
}

static bool is_delivered(const struct memlane_result *result) {
	return result->status == MEMLANE_OK || result->status == MEMLANE_MISS ||
	       result->status == MEMLANE_REFUSED;
}

// A server may reject a value on every try, for its size or by a pool's rule. The old value must
// go all the same, so the change is then sent as a delete.
static bool is_rejected_value(const struct change *change, const struct memlane_result *result) {
	return change->kind != CHANGE_DELETE && change->kind != CHANGE_UNMARK &&
	       (result->status == MEMLANE_SERVER_ERROR || result->status == MEMLANE_UNSUPPORTED);
}

// Whether the batch's change at `index` was sent as a delete, and answered with an error. Only a
// delete may be overtaken, since the worst that it can do later is to cause a miss. After an error
// from a router that the daemon can bypass, the server is tried directly instead.
static bool may_defer(const struct sender *sender, size_t index, const struct change *change) {
	return memlane_batch_result(sender->batch, index)->status == MEMLANE_SERVER_ERROR &&
	       !sender->used_router && (change->kind == CHANGE_DELETE || sender->as_delete[index]);
}

static bool try_to_defer(struct sender *sender, size_t index, const struct change *change) {
	const struct memlane_result *result = memlane_batch_result(sender->batch, index);
	struct change delete = change_as_delete(change);
	if (!may_defer(sender, index, change) || !queue_defer(sender->queue, &delete))
		return false;
	sender->queue->needs_scan |= change->kind == CHANGE_SCANNED;
	if (log_limit_allows(&sender->warnings))
		log_warning(
			"%s did not delete '%s' (%s); trying again, and going on with other keys",
			sender->queue->server->name, result->key, result->message);
	return true;
}

// Records that are read again after a restart are refused, and a second delete of each would remove
// the values that follow them.
static void note_unstored(struct sender *sender, const struct change *change) {
	sender->queue->unstored++;
	if (!change->may_be_misnumbered)
		queue_add_second_delete(sender->queue, change_as_delete(change),
					sender->started_ms);
}

// Completes the changes before the first that was neither delivered nor deferred. All after it are
// sent again, to keep their order. Returns the first failure other than a rejected value, or NULL.
static const struct memlane_result *complete_changes(struct sender *sender) {
	struct span rest = buffer_span(&sender->changes);
	const struct memlane_result *failure = NULL;
	size_t count = 0, bytes = 0, total = memlane_batch_count(sender->batch);
	struct change change;
	for (size_t i = 0; i < total && change_unpack(&rest, &change); i++) {
		const struct memlane_result *result = memlane_batch_result(sender->batch, i);
		if (result->status == MEMLANE_REFUSED && change.may_be_misnumbered &&
		    !sender->as_delete[i]) {
			sender->as_delete[i] = true;
			sender->queues->counters->bad_versions_total++;
		} else if (count == i &&
			   (is_delivered(result) || try_to_defer(sender, i, &change))) {
			count++;
			bytes += change_packed_bytes(&change);
			if (sender->as_delete[i])
				note_unstored(sender, &change);
		} else if (!sender->as_delete[i] && is_rejected_value(&change, result)) {
			sender->as_delete[i] = true;
			if (log_limit_allows(&sender->warnings))
				log_warning("%s will not store '%s' (%s), so the key is deleted",
					    sender->queue->server->name, result->key,
					    result->message);
		} else if (!is_delivered(result) &&
			   (count == i || !may_defer(sender, i, &change))) {
			sender->as_delete[i] |= change.value.length > RETRIED_VALUE_LIMIT_BYTES;
			failure = failure != NULL ? failure : result;
		}
	}
	memmove(sender->as_delete, sender->as_delete + count, BATCH_CHANGES - count);
	memset(sender->as_delete + BATCH_CHANGES - count, 0, count);
	queue_complete(sender->queue, count, bytes);
	return failure;
}

// Deletes that fail again go to the back, so that those for one dead server cannot hide those for
// another that has returned. Returns a failure of the server as a whole, or NULL.
static const struct memlane_result *complete_deferred(struct sender *sender) {
	struct span rest = buffer_span(&sender->changes);
	size_t total = memlane_batch_count(sender->batch);
	struct change change;
	sender->deferred_due_ms = clock_steady_ms() + RETRY_MS;
	for (size_t i = 0; i < total && change_unpack(&rest, &change); i++) {
		const struct memlane_result *result = memlane_batch_result(sender->batch, i);
		if (is_delivered(result))
			sender->deferred_due_ms = 0;
		else if (result->status != MEMLANE_SERVER_ERROR ||
			 !queue_defer(sender->queue, &change))
			return result;
		queue_drop_deferred(sender->queue, change_packed_bytes(&change));
	}
	return NULL;
}

// Returns the result if it is a failure of the server, or else NULL.
static const struct memlane_result *complete_prefix_step(struct sender *sender,
							 const struct memlane_result *result) {
	if (result->status == MEMLANE_OK) {
		queue_step_prefix_flush(sender->queue, result->number);
		return NULL;
	}
	if (result->status != MEMLANE_UNSUPPORTED && result->status != MEMLANE_SERVER_ERROR)
		return result;
	if (log_limit_allows(&sender->warnings))
		log_warning("%s cannot flush a prefix, so it will be emptied",
			    sender->queue->server->name);
	queue_widen_prefix_flushes(sender->queue);
	return NULL;
}

// The same. A server that forbids flushes still gets its other changes.
static const struct memlane_result *complete_flush(struct sender *sender,
						   const struct memlane_result *result) {
	struct server_queue *queue = sender->queue;
	if (result->status == MEMLANE_SERVER_ERROR) {
		sender->flush_due_ms = sender->started_ms + FLUSH_RETRY_MS;
		if (log_limit_allows(&sender->warnings))
			log_warning("%s may have stale values, and refuses a flush (%s); restart "
				    "it without -F",
				    queue->server->name, result->message);
		return NULL;
	}
	if (!is_delivered(result))
		return result;
	queue->owes_flush = false;
	if (sender->started_ms >= queue->second_flush_ms)
		queue->second_flush_ms = 0;
	queue->needs_scan = true;
	queue->scan_cutoff_ms = clock_steady_ms();
	queue->flushes++;
	return NULL;
}

// A failure through a router says nothing of the server, which is then tried directly at once.
static void note_failure(struct sender *sender, const struct memlane_result *failure) {
	struct server_queue *queue = sender->queue;
	if (log_limit_allows(&sender->warnings))
		log_warning("cannot deliver to %s%s: %s %s; trying again", queue->server->name,
			    sender->used_router ? " through its router" : "",
			    memlane_status_name(failure->status), failure->message);
	if (sender->used_router)
		return;
	queue->scan_cutoff_ms = clock_steady_ms();
	queue->down_since_ms = queue->is_down ? queue->down_since_ms : queue->scan_cutoff_ms;
	queue->is_down = true;
	sender->retry_ms = queue->scan_cutoff_ms + RETRY_MS;
}

static void on_batch_done(void *context, struct memlane_batch *batch) {
	struct sender *sender = context;
	struct server_queue *queue = sender->queue;
	ASSERT(sender->in_flight != BATCH_NONE);
	const struct memlane_result *first = memlane_batch_result(batch, 0);
	const struct memlane_result *failure = is_delivered(first) ? NULL : first;
	queues_lock(sender->queues);
	// If a loss has emptied the queue since the batch began, the batch completes nothing.
	bool is_current = sender->generation == queue->generation;
	if (is_current && sender->in_flight == BATCH_OF_CHANGES)
		failure = complete_changes(sender);
	if (is_current && sender->in_flight == BATCH_OF_DEFERRED)
		failure = complete_deferred(sender);
	// A router answers with an error if the probe's key belongs to a dead server behind it.
	if (sender->in_flight == BATCH_PROBE && first->status == MEMLANE_SERVER_ERROR)
		failure = NULL;
	if (is_current && sender->in_flight == BATCH_PREFIX_STEP)
		failure = complete_prefix_step(sender, first);
	if (is_current && sender->in_flight == BATCH_FLUSH)
		failure = complete_flush(sender, first);
	sender->avoids_router = failure != NULL;
	if (failure != NULL) {
		note_failure(sender, failure);
	} else if (queue->is_down) {
		log_info("%s is back, and gets its backlog", queue->server->name);
		queue->is_down = false;
	}
	queues_unlock(sender->queues);
	sender->in_flight = BATCH_NONE;
}

void senders_run(struct senders *senders) {
	struct queues *queues = senders->queues;
	uint64_t now_ms = clock_steady_ms();
	for (struct sender *sender = senders->each; sender < senders->each + queues->count;
	     sender++) {
		if (sender->in_flight != BATCH_NONE || now_ms < sender->retry_ms)
			continue;
		queues_lock(queues);
		sender->in_flight = choose_batch(sender, now_ms);
		sender->started_ms = now_ms;
		queues_unlock(queues);
		if (sender->in_flight != BATCH_NONE)
			start_batch(sender);
	}
	pthread_cond_broadcast(&queues->changed);
}

int senders_open(struct senders *senders, struct queues *queues, struct memlane_client *client) {
	*senders = (struct senders){queues, calloc(queues->count, sizeof(struct sender))};
	for (size_t i = 0; senders->each != NULL && i < queues->count; i++) {
		struct sender *sender = &senders->each[i];
		sender->queues = queues;
		sender->queue = &queues->each[i];
		sender->changes = buffer_growing(GIBIBYTE);
		sender->batch = memlane_batch_new(
			client, MEMLANE_BATCH_OPTIONS(.done = on_batch_done, .context = sender,
						      .timeout_ms = BATCH_TIMEOUT_MS));
		if (sender->batch == NULL)
			return -ENOMEM;
	}
	return senders->each != NULL ? 0 : -ENOMEM;
}

void senders_close(struct senders *senders) {
	for (size_t i = 0; senders->each != NULL && i < senders->queues->count; i++) {
		if (senders->each[i].batch != NULL)
			memlane_batch_free(senders->each[i].batch);
		buffer_free(&senders->each[i].changes);
	}
	free(senders->each);
}
