// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/delivery/verify.h"

#include "common/base/clock.h"

#include <errno.h>

// A value found after a delivered delete is a later fill, of which the log says nothing.
static enum verdict judge(const struct verify_check *check, const struct memlane_result *result) {
	const struct sample *sample = &check->sample;
	if (result->status != MEMLANE_OK)
		return result->status == MEMLANE_MISS ? VERDICT_FRESH : VERDICT_UNREACHABLE;
	if (sample->kind == CHANGE_DELETE || result->version == 0)
		return check->was_delivered ? VERDICT_FRESH : VERDICT_STALE;
	bool is_older = sample->kind == CHANGE_SET ? result->version < sample->version
						   : result->version <= sample->version;
	return is_older ? VERDICT_STALE : VERDICT_FRESH;
}

static uint64_t answered(const struct verify_stage *stage) {
	return stage->verdicts[VERDICT_FRESH] + stage->verdicts[VERDICT_STALE];
}

static void finish(void *context, struct memlane_batch *batch) {
	struct verify_stage *stage = context;
	for (size_t i = 0; i < memlane_batch_count(batch); i++) {
		enum verdict verdict = judge(&stage->checks[i], memlane_batch_result(batch, i));
		if (verdict != VERDICT_UNREACHABLE)
			stage->recent[answered(stage) % VERIFY_WINDOW_CHECKS] =
				verdict == VERDICT_STALE;
		stage->verdicts[verdict]++;
	}
	stage->is_busy = false;
}

double verify_stale_share(const struct verify_stage *stage) {
	size_t count = MIN(answered(stage), VERIFY_WINDOW_CHECKS), stale = 0;
	for (size_t i = 0; i < count; i++)
		stale += stage->recent[i];
	return count > 0 ? (double)stale / (double)count : 0;
}

static void add_due_checks(struct verify_stage *stage, const struct dispatcher *dispatcher) {
	uint64_t now_ms = clock_steady_ms(), end = dispatcher->sample_count;
	stage->next_sample = MAX(stage->next_sample, end - MIN(end, VERIFY_SAMPLE_LIMIT));
	for (; stage->next_sample < end; stage->next_sample++) {
		const struct sample *sample =
			&dispatcher->samples[stage->next_sample % VERIFY_SAMPLE_LIMIT];
		size_t place = memlane_batch_count(stage->batch);
		if (place == VERIFY_BATCH_SAMPLES ||
		    sample->read_ms + stage->delay_s * 1000 > now_ms)
			return;
		stage->checks[place] = (struct verify_check){
			*sample, sample->destination->settled >= sample->ticket &&
					 !sample->destination->owes_flush};
		memlane_batch_add(
			stage->batch,
			MEMLANE_REQUEST(.verb = MEMLANE_GET, .key = sample->key,
					.key_length = sample->key_bytes,
					.options = MEMLANE_WITH_DETAILS | MEMLANE_OVER_TCP,
					.server = sample->destination->server));
	}
}

void verifier_run(struct verifier *verifier) {
	for (struct verify_stage *stage = verifier->stages;
	     stage < verifier->stages + VERIFY_STAGES; stage++) {
		if (stage->is_busy)
			continue;
		memlane_batch_clear(stage->batch);
		pthread_mutex_lock(&verifier->dispatcher->lock);
		add_due_checks(stage, verifier->dispatcher);
		pthread_mutex_unlock(&verifier->dispatcher->lock);
		stage->is_busy = memlane_batch_count(stage->batch) > 0 &&
				 memlane_batch_start(stage->batch) == MEMLANE_OK;
	}
}

int verifier_open(struct verifier *verifier, struct dispatcher *dispatcher,
		  struct memlane_client *client, struct error *error) {
	static const uint64_t delays_s[VERIFY_STAGES] = {1, 10};
	verifier->dispatcher = dispatcher;
	for (size_t i = 0; i < VERIFY_STAGES; i++) {
		struct verify_stage *stage = &verifier->stages[i];
		stage->delay_s = delays_s[i];
		stage->batch = memlane_batch_new(
			client, MEMLANE_BATCH_OPTIONS(.done = finish, .context = stage));
		if (stage->batch == NULL)
			return error_set(error, -ENOMEM, "out of memory");
	}
	return 0;
}

void verifier_close(struct verifier *verifier) {
	for (size_t i = 0; i < VERIFY_STAGES; i++)
		if (verifier->stages[i].batch != NULL)
			memlane_batch_free(verifier->stages[i].batch);
}
