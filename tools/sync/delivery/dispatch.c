// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/dispatch.h"

#include "common/base/random.h"
#include "sync/delivery/losses.h"

#include <errno.h>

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
		if (queue_already_has(queue, commit))
			continue;
		int status = queues_enqueue(queues, queue, change, error);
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
		if (queue != NULL && !queue_already_has(queue, commit))
			status = queues_enqueue(queues, queue, &delete, error);
	}
	return status;
}

int dispatch_changes(struct queues *queues, const struct collector *collector,
		     const struct commit_id *commit, bool as_deletes, struct error *error) {
	if (collector->changes.overflowed) {
		struct loss loss = {0};
		loss_note(&loss, ALL_KEYS, "the changes of one commit do not fit in memory");
		return losses_flush(queues, &loss, commit, error);
	}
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
		       ? losses_flush(queues, &collector->loss, commit, error)
		       : status;
}
