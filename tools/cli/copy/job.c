// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/copy/job.h"

#include "cli/copy/progress.h"
#include "common/base/clock.h"

// A server may stop reading while its replies wait for us. A batch's requests must fit the
// sockets' buffers, or we would both wait.
#define BATCH_KEY_BYTES (16 * KIBIBYTE)
// A batch's leases must last until its last value has been sent.
#define BATCH_ITEM_BYTES (4 * MEBIBYTE)
#define BATCHES_PER_S 20
#define NS_PER_S 1000000000ULL

static void sleep_ns(uint64_t duration_ns) {
	nanosleep(&(struct timespec){(time_t)(duration_ns / NS_PER_S),
				     (long)(duration_ns % NS_PER_S)},
		  NULL);
}

void sleep_ms(uint64_t duration_ms) {
	sleep_ns(duration_ms * 1000000);
}

static uint64_t batch_share(uint64_t per_s, uint64_t limit) {
	return per_s != 0 ? MIN(howmany(per_s, BATCHES_PER_S), limit) : limit;
}

static uint64_t time_for_ns(uint64_t amount, uint64_t per_s) {
	return per_s != 0 ? amount * NS_PER_S / per_s : 0;
}

// Waits until the batch is due, before any of its leases is taken.
static int take_batch(struct job *job, struct key_list *list, uint64_t left, struct batch *batch,
		      struct error *error) {
	uint64_t key_limit = MIN(batch_share(job->keys_per_s, BATCH_LIMIT), left);
	uint64_t item_limit_bytes = batch_share(job->bytes_per_s, BATCH_ITEM_BYTES);
	uint64_t key_bytes = 0;
	uint64_t item_bytes = 0;
	for (batch->count = 0; batch->count < key_limit && key_bytes < BATCH_KEY_BYTES &&
			       item_bytes < item_limit_bytes;) {
		struct entry *entry = &batch->entries[batch->count++];
		int status = key_list_next(list, entry, error);
		if (status < 0)
			return status;
		key_bytes += entry->key_length;
		item_bytes += entry->size_bytes;
	}
	uint64_t now_ns = clock_steady_ns();
	if (now_ns < job->due_ns)
		sleep_ns(job->due_ns - now_ns);
	job->due_ns = MAX(job->due_ns, now_ns) + MAX(time_for_ns(batch->count, job->keys_per_s),
						     time_for_ns(item_bytes, job->bytes_per_s));
	return 0;
}

int job_run_batches(struct job *job, struct key_list *list, const char *stage, batch_step *step,
		    void *context, struct error *error) {
	struct progress progress = progress_begin(stage, list->count);
	struct batch batch;
	int status = key_list_rewind(list, error);
	for (uint64_t left = list->count; status == 0 && left > 0; left -= batch.count) {
		status = take_batch(job, list, left, &batch, error);
		if (status < 0)
			break;
		status = step(job, &batch, context, error);
		if (status == 0 && stage != NULL)
			progress_add(&progress, batch.count);
	}
	progress_end(&progress);
	// A server with an idle timeout would close those that the next stage does not use at once.
	side_disconnect(&job->source);
	side_disconnect(&job->target);
	return status;
}
