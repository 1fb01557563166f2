// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/batch.h"

#include "common/base/clock.h"
#include "libmemlane/abi.h"

#include <stdlib.h>

#define FIRST_CAPACITY 16

static void batch_notice(struct memlane_batch *batch) {
	if (batch->noticed ||
	    (batch->pending > 0 && (batch->working > 0 || batch->load_count == 0)))
		return;
	batch->noticed = true;
	TAILQ_INSERT_TAIL(&batch->client->noticed, batch, noticed_link);
}

void batch_park(struct operation *operation) {
	operation->batch->working -= !operation->parked;
	operation->parked = true;
	batch_notice(operation->batch);
}

void batch_queue_load(struct operation *operation) {
	TAILQ_INSERT_TAIL(&operation->batch->loads, operation, link);
	operation->batch->load_count++;
	batch_park(operation);
}

void batch_note_end(struct operation *operation) {
	operation->batch->pending--;
	batch_park(operation);
	operation->batch = NULL;
}

// Most batches have the same timeout, so the search from the end is short.
static void set_deadline(struct memlane_batch *batch, uint64_t deadline_ms) {
	struct batch_list *running = &batch->client->running;
	if (batch->running)
		TAILQ_REMOVE(running, batch, running_link);
	batch->running = true;
	batch->deadline_ms = deadline_ms;
	struct memlane_batch *earlier = TAILQ_LAST(running, batch_list);
	while (earlier != NULL && earlier->deadline_ms > deadline_ms)
		earlier = TAILQ_PREV(earlier, batch_list, running_link);
	if (earlier != NULL)
		TAILQ_INSERT_AFTER(running, earlier, batch, running_link);
	else
		TAILQ_INSERT_HEAD(running, batch, running_link);
}

static void begin_round(struct memlane_batch *batch) {
	batch->round_start = batch->round_end;
	batch->round_end = batch->count;
	batch->pending = batch->working = batch->round_end - batch->round_start;
	batch->rounds += batch->pending > 0;
	for (size_t i = batch->round_start; i < batch->round_end; i++) {
		batch->operations[i]->batch = batch;
		operation_begin(batch->operations[i]);
	}
	batch_notice(batch);
}

// NULL if none is queued.
static struct memlane_load *take_load(struct memlane_batch *batch) {
	struct operation *operation = TAILQ_FIRST(&batch->loads);
	if (operation == NULL)
		return NULL;
	TAILQ_REMOVE(&batch->loads, operation, link);
	batch->load_count--;
	return &operation->reading.load;
}

// Stops waiting for the round's operations. They wind up by themselves.
static void abandon_round(struct memlane_batch *batch, enum memlane_status status) {
	for (size_t i = batch->round_start; i < batch->round_end; i++)
		operation_abandon(batch->operations[i], status);
	for (struct memlane_load *load; (load = take_load(batch)) != NULL;)
		memlane_load_failed(load);
	batch->pending = batch->working = 0;
}

static void batch_stop(struct memlane_batch *batch) {
	if (batch->running)
		TAILQ_REMOVE(&batch->client->running, batch, running_link);
	if (batch->noticed)
		TAILQ_REMOVE(&batch->client->noticed, batch, noticed_link);
	batch->running = batch->noticed = false;
}

void batches_expire(struct memlane_client *client) {
	struct memlane_batch *batch;
	TAILQ_FOREACH(batch, &client->running, running_link) {
		if (batch->deadline_ms > client->transport.polled_ms)
			break;
		abandon_round(batch, MEMLANE_TIMED_OUT);
		batch_notice(batch);
	}
}

static void call_loader(struct memlane_batch *batch) {
	struct client_counters *counters = &batch->client->transport.counters;
	// Without memory, the keys go one at a time.
	struct memlane_load *only;
	struct memlane_load **all = calloc(batch->load_count, sizeof(struct memlane_load *));
	struct memlane_load **loads = all != NULL ? all : &only;
	size_t count = all != NULL ? batch->load_count : 1;
	for (size_t i = 0; i < count; i++) {
		loads[i] = take_load(batch);
		counters->master_loads += loads[i] != NULL && loads[i]->from_master;
	}
	counters->loader_calls++;
	counters->loads += count;
	uint64_t started_ms = clock_steady_ms();
	batch->options.loader(batch->options.context, loads, count);
	set_deadline(batch, batch->deadline_ms + clock_steady_ms() - started_ms);
	// This does nothing to those that have their answer.
	for (size_t i = 0; i < count && batch->blocking; i++)
		memlane_load_failed(loads[i]);
	free(all);
	batch_notice(batch);
}

// No request ends in time once the deadline has passed, so then the rounds come to an end.
static void end_round(struct memlane_batch *batch) {
	for (size_t i = batch->round_start; i < batch->round_end; i++) {
		const struct operation *operation = batch->operations[i];
		if (operation->request.then != NULL &&
		    operation->result.status != MEMLANE_TIMED_OUT)
			operation->request.then(batch, &operation->result);
	}
	if (batch->count > batch->round_end) {
		begin_round(batch);
		return;
	}
	batch_stop(batch);
	if (!batch->blocking && batch->options.done != NULL)
		batch->options.done(batch->options.context, batch);
}

// Those that a callback makes ready wait for the next turn, so that a turn has an end.
void batches_attend(struct memlane_client *client) {
	size_t count = 0;
	struct memlane_batch *batch;
	TAILQ_FOREACH(batch, &client->noticed, noticed_link)
	count++;
	for (; count > 0 && (batch = TAILQ_FIRST(&client->noticed)) != NULL; count--) {
		TAILQ_REMOVE(&client->noticed, batch, noticed_link);
		batch->noticed = false;
		if (batch->load_count > 0)
			call_loader(batch);
		else if (batch->pending == 0)
			end_round(batch);
	}
}

struct memlane_batch *memlane_batch_new(struct memlane_client *client,
					const struct memlane_batch_options *options) {
	struct memlane_batch *batch = calloc(1, sizeof(*batch));
	if (batch == NULL || !sized_import(&batch->options, sizeof(batch->options), options)) {
		free(batch);
		return NULL;
	}
	batch->client = client;
	TAILQ_INIT(&batch->loads);
	return batch;
}

void memlane_batch_clear(struct memlane_batch *batch) {
	// Any status will do, as nobody will read it, and this one is not counted.
	if (batch->running)
		abandon_round(batch, MEMLANE_INVALID);
	batch_stop(batch);
	for (size_t i = 0; i < batch->count; i++)
		operation_release(batch->operations[i]);
	batch->count = batch->round_start = batch->round_end = batch->rounds = 0;
}

void memlane_batch_free(struct memlane_batch *batch) {
	if (batch == NULL)
		return;
	memlane_batch_clear(batch);
	free(batch->operations);
	free(batch);
}

static bool batch_make_room(struct memlane_batch *batch) {
	if (batch->count < batch->capacity)
		return true;
	size_t capacity = MAX(2 * batch->capacity, FIRST_CAPACITY);
	struct operation **grown =
		reallocarray(batch->operations, capacity, sizeof(struct operation *));
	if (grown == NULL)
		return false;
	batch->operations = grown;
	batch->capacity = capacity;
	return true;
}

enum memlane_status memlane_batch_add(struct memlane_batch *batch,
				      const struct memlane_request *request) {
	struct memlane_request copy;
	if (!request_import(&copy, request) ||
	    (copy.verb == MEMLANE_FETCH && batch->options.loader == NULL) ||
	    (copy.server != NULL &&
	     copy.server != memlane_config_server(batch->client->config, copy.server->index)))
		return MEMLANE_INVALID;
	// twemproxy would hang up, and the others would empty every server.
	if (copy.verb == MEMLANE_FLUSH && (copy.server == NULL || copy.server->is_router))
		return MEMLANE_INVALID;
	struct operation *operation =
		batch_make_room(batch) ? operation_new(batch->client, &copy) : NULL;
	if (operation == NULL)
		return MEMLANE_NO_MEMORY;
	batch->operations[batch->count++] = operation;
	return MEMLANE_OK;
}

static uint64_t timeout_ms_of(const struct memlane_batch *batch) {
	return batch->options.timeout_ms != 0 ? batch->options.timeout_ms
					      : batch->client->transport.settings.timeout_ms;
}

enum memlane_status memlane_batch_start(struct memlane_batch *batch) {
	if (batch->running)
		return MEMLANE_INVALID;
	batch->blocking = false;
	set_deadline(batch, clock_steady_ms() + timeout_ms_of(batch) + 1);
	begin_round(batch);
	return MEMLANE_OK;
}

enum memlane_status memlane_batch_run(struct memlane_batch *batch) {
	size_t first = batch->round_end;
	if (batch->client->in_turn || memlane_batch_start(batch) != MEMLANE_OK)
		return MEMLANE_INVALID;
	batch->blocking = true;
	client_first_turn(batch->client, timeout_ms_of(batch));
	while (batch->running)
		client_turn(batch->client, NEVER_MS);
	for (size_t i = first; i < batch->count; i++) {
		enum memlane_status status = batch->operations[i]->result.status;
		if (status != MEMLANE_OK && status != MEMLANE_MISS)
			return status;
	}
	return MEMLANE_OK;
}

size_t memlane_batch_count(const struct memlane_batch *batch) {
	return batch->count;
}

const struct memlane_result *memlane_batch_result(const struct memlane_batch *batch, size_t index) {
	return index < batch->count ? &batch->operations[index]->result : NULL;
}

size_t memlane_batch_rounds(const struct memlane_batch *batch) {
	return batch->rounds;
}
