// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/batch.h"

#include "common/base/clock.h"
#include "libmemlane/abi.h"
#include "libmemlane/policy/read.h"
#include "libmemlane/policy/write.h"

#include <stdlib.h>

#define FIRST_CAPACITY 16

// Keeps the client's `running` list sorted. Most batches have the same timeout, so the search from
// the end is short.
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

static bool is_read(const struct operation *operation) {
	enum memlane_verb verb = operation->request.verb;
	return verb == MEMLANE_GET || verb == MEMLANE_FETCH || verb == MEMLANE_LEASE;
}

static void begin_round(struct memlane_batch *batch) {
	batch->round_start = batch->round_end;
	batch->round_end = batch->count;
	batch->pending = batch->delaying_loads = batch->round_end - batch->round_start;
	batch->rounds += batch->pending > 0;
	for (size_t i = batch->round_start; i < batch->round_end; i++) {
		struct operation *operation = batch->operations[i];
		operation->batch = batch;
		operation->live = true;
		TAILQ_INSERT_TAIL(&batch->client->live, operation, live_link);
		if (is_read(operation))
			schedule_after_writes(operation, read_begin);
		else
			write_submit(operation);
	}
	batch_check_ready(batch);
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

// Stops waiting for the round's operations. They end by themselves, and send only what is still of
// use.
static void abandon_round(struct memlane_batch *batch, enum memlane_status status) {
	for (size_t i = batch->round_start; i < batch->round_end; i++) {
		struct operation *operation = batch->operations[i];
		operation_set_result(operation, status);
		operation->batch = NULL;
		if (is_read(operation)) {
			stop_waiting_for_writes(operation);
			read_abandon(operation);
		} else {
			write_abandon(operation);
		}
	}
	for (struct memlane_load *load; (load = take_load(batch)) != NULL;)
		memlane_load_failed(load);
	batch->pending = batch->delaying_loads = 0;
}

static void batch_stop(struct memlane_batch *batch) {
	if (batch->running)
		TAILQ_REMOVE(&batch->client->running, batch, running_link);
	if (batch->ready)
		TAILQ_REMOVE(&batch->client->ready, batch, ready_link);
	batch->running = batch->ready = false;
}

void batches_expire(struct memlane_client *client) {
	struct memlane_batch *batch;
	TAILQ_FOREACH(batch, &client->running, running_link) {
		if (batch->deadline_ms > client->transport.polled_ms)
			break;
		abandon_round(batch, MEMLANE_TIMED_OUT);
		batch_check_ready(batch);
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
	// Time in the loader does not count against the deadline.
	set_deadline(batch, batch->deadline_ms + clock_steady_ms() - started_ms);
	// A blocking batch fails the loads that have no answer yet. This ignores the others.
	for (size_t i = 0; i < count && batch->blocking; i++)
		memlane_load_failed(loads[i]);
	free(all);
	batch_check_ready(batch);
}

// A request that has timed out gets no `then`. Past the deadline all do, so callbacks cannot add
// rounds for ever.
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

// A batch that a callback makes ready waits for the next call. Otherwise a `done` that starts its
// batch again could keep this loop going for ever.
void batches_run_callbacks(struct memlane_client *client) {
	size_t count = 0;
	struct memlane_batch *batch;
	TAILQ_FOREACH(batch, &client->ready, ready_link) {
		count++;
	}
	for (; count > 0 && (batch = TAILQ_FIRST(&client->ready)) != NULL; count--) {
		TAILQ_REMOVE(&client->ready, batch, ready_link);
		batch->ready = false;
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
	batch->value_bytes = 0;
}

void memlane_batch_free(struct memlane_batch *batch) {
	if (batch == NULL)
		return;
	memlane_batch_clear(batch);
	free(batch->operations);
	free(batch);
}

static bool reserve_operation(struct memlane_batch *batch) {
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
	if (!request_import(&copy, request,
			    !batch->client->transport.settings.caller_checks_keys) ||
	    (copy.verb == MEMLANE_FETCH && batch->options.loader == NULL) ||
	    (copy.server != NULL && !client_has_server(batch->client, copy.server)) ||
	    (copy.lease_server != NULL && !client_has_server(batch->client, copy.lease_server)))
		return MEMLANE_INVALID;
	// On flush_all twemproxy would close the connection, and other routers would empty every
	// server.
	if ((copy.verb == MEMLANE_FLUSH || copy.verb == MEMLANE_FLUSH_PREFIX) &&
	    (copy.server == NULL || copy.server->is_router))
		return MEMLANE_INVALID;
	struct operation *operation =
		reserve_operation(batch) ? operation_new(batch->client, &copy) : NULL;
	if (operation == NULL)
		return MEMLANE_NO_MEMORY;
	batch->operations[batch->count++] = operation;
	return MEMLANE_OK;
}

enum memlane_status memlane_batch_start(struct memlane_batch *batch) {
	if (batch->running)
		return MEMLANE_INVALID;
	batch->blocking = false;
	set_deadline(batch, clock_steady_ms() + batch_timeout_ms(batch) + 1);
	begin_round(batch);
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
