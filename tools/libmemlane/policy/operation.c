// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/operation.h"

#include "common/base/assertions.h"

#include <stdlib.h>

#define MESSAGE_BYTES 256

struct operation *operation_new(struct memlane_client *client,
				const struct memlane_request *request) {
	size_t key_length = request->key_length;
	size_t meta_bytes = request->meta != NULL ? strlen(request->meta) + 1 : 0;
	struct operation *operation =
		malloc(sizeof(*operation) + key_length + 1 + request->value_length + meta_bytes);
	if (operation == NULL)
		return NULL;
	char *key = operation->bytes;
	*operation = (struct operation){
		.result = {MEMLANE_PENDING, .key = key, .key_length = key_length, .message = "",
			   .context = request->context},
		.request = *request,
		.client = client,
		.owned = true,
		.key.text = {key, key_length},
	};
	if (key_length > 0)
		memcpy(key, request->key, key_length);
	key[key_length] = '\0';
	if (request->value_length > 0)
		memcpy(key + key_length + 1, request->value, request->value_length);
	operation->request.key = key;
	operation->request.value = key + key_length + 1;
	if (request->meta != NULL)
		operation->request.meta = memcpy(key + key_length + 1 + request->value_length,
						 request->meta, meta_bytes);
	operation->entry = transport_key_entry(&client->transport, operation->key.text);
	TAILQ_INIT(&operation->writing.waiters);
	return operation;
}

void operation_free(struct operation *operation) {
	free(operation->value);
	free(operation->message);
	free(operation->reply);
	free(operation->marker);
	free(operation);
}

void operation_release(struct operation *operation) {
	operation->owned = false;
	if (!operation->live)
		operation_free(operation);
}

void operation_schedule(struct operation *operation, operation_step *step) {
	operation->resume = step;
	TAILQ_INSERT_TAIL(&operation->client->runnable, operation, link);
}

// Every caller sleeps for lease-retry-ms, so appending keeps the list in the order of waking.
void operation_sleep(struct operation *operation, uint64_t duration_ms, operation_step *step) {
	operation->resume = step;
	operation->wake_ms = operation->client->transport.now_ms + duration_ms;
	TAILQ_INSERT_TAIL(&operation->client->sleeping, operation, link);
}

void operations_run(struct memlane_client *client) {
	struct operation *operation;
	while ((operation = TAILQ_FIRST(&client->sleeping)) != NULL &&
	       operation->wake_ms <= client->transport.now_ms) {
		TAILQ_REMOVE(&client->sleeping, operation, link);
		operation_schedule(operation, operation->resume);
	}
	while ((operation = TAILQ_FIRST(&client->runnable)) != NULL) {
		TAILQ_REMOVE(&client->runnable, operation, link);
		operation->resume(operation);
	}
}

static const char *plain_message(enum memlane_status status) {
	static const char *const messages[MEMLANE_NOT_NUMERIC + 1] = {
		[MEMLANE_LOST] = "no whole reply over UDP within udp-timeout-ms",
		[MEMLANE_REFUSED] = "the key has a value, a hold-off or a higher version",
		[MEMLANE_UNAVAILABLE] = "every server that could hold the key is down or drained",
		[MEMLANE_TIMED_OUT] = "no result within the deadline",
		[MEMLANE_CALLBACK_FAILED] = "the loader failed",
		[MEMLANE_NO_MEMORY] = "out of memory",
	};
	return messages[status] != NULL ? messages[status] : "";
}

void operation_set_result(struct operation *operation, enum memlane_status status) {
	struct memlane_result *result = &operation->result;
	struct client_counters *counters = counters_of(operation);
	if (operation_has_result(operation))
		return;
	result->status = status;
	bool failed = status != MEMLANE_OK && status != MEMLANE_MISS;
	result->message = failed && operation->message ? operation->message : plain_message(status);
	counters->lost += status == MEMLANE_LOST;
	counters->unavailable += status == MEMLANE_UNAVAILABLE;
	counters->timeouts += status == MEMLANE_TIMED_OUT;
}

static void keep_reply(struct operation *operation, const struct answer *answer) {
	bool is_wanted = answer->is_reply && (operation->request.verb == MEMLANE_META ||
					      answer->status == MEMLANE_SERVER_ERROR);
	if (!is_wanted && operation->reply == NULL)
		return;
	free(operation->reply);
	operation->reply = is_wanted ? strndup(answer->message.data, answer->message.length) : NULL;
	operation->result.reply = operation->reply;
	operation->result.reply_length = operation->reply != NULL ? strlen(operation->reply) : 0;
}

void operation_note_answer(struct operation *operation, const struct server *server,
			   const struct answer *answer) {
	if (operation_has_result(operation))
		return;
	operation->result.server = &server->endpoint->public;
	keep_reply(operation, answer);
	if (answer->status == MEMLANE_OK || answer->status == MEMLANE_MISS)
		return;
	char storage[MESSAGE_BYTES];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	buffer_append_format(&text, "%.100s: ", server->endpoint->public.name);
	if (answer->status == MEMLANE_UNSUPPORTED &&
	    operation->request.verb == MEMLANE_FLUSH_PREFIX)
		buffer_append(&text, SPAN("it has no flush_prefix command"));
	else if (answer->status == MEMLANE_UNSUPPORTED)
		buffer_append(&text,
			      SPAN("it has no versions, hold-offs, meta commands or 64-bit flags"));
	else if (answer->status == MEMLANE_REFUSED && operation->request.verb >= MEMLANE_CAS)
		buffer_append(&text,
			      SPAN("the key has no value, or not the one that the request needs"));
	else if (answer->status == MEMLANE_LOST || answer->status == MEMLANE_REFUSED ||
		 answer->status == MEMLANE_NO_MEMORY)
		buffer_append(&text, span_of(plain_message(answer->status)));
	else
		buffer_append_escaped(&text, answer->message);
	free(operation->message);
	operation->message = strndup(storage, text.length);
}

bool operation_keep_value(struct operation *operation, struct span value) {
	free(operation->value);
	operation->value = value.length < SIZE_MAX ? malloc(value.length + 1) : NULL;
	if (operation->value == NULL)
		return false;
	if (value.length > 0)
		memcpy(operation->value, value.data, value.length);
	operation->value[value.length] = '\0';
	return true;
}

bool operation_limits_values(const struct operation *operation) {
	return operation->batch != NULL && operation->batch->options.value_limit_bytes != 0;
}

// The first request's value is always kept, so that a caller who asks again for the others gets on.
bool operation_has_space(const struct operation *operation) {
	const struct memlane_batch *batch = operation->batch;
	return !operation_limits_values(operation) || batch->operations[0] == operation ||
	       batch->value_bytes < batch->options.value_limit_bytes;
}

bool operation_admit_value(struct operation *operation, struct span value) {
	if (!operation_has_space(operation))
		return false;
	if (operation->batch != NULL)
		operation->batch->value_bytes += value.length;
	return true;
}

void operation_note_value(struct operation *operation, const struct answer *answer,
			  enum memlane_source source) {
	struct memlane_result *result = &operation->result;
	result->source = source;
	result->value = operation->value;
	result->value_length = answer->value.length;
	result->flags = answer->flags;
	result->version = answer->version;
	result->ttl_s = answer->ttl_s;
	result->stale = answer->is_stale;
	result->won_lease = answer->won_lease;
	result->lease_is_taken = answer->lease_is_taken;
}

struct span operation_marker(struct operation *operation) {
	if (operation->marker == NULL)
		operation->marker = malloc(MEMLANE_KEY_LIMIT_BYTES);
	return operation->marker ? marker_key(operation->key.text, operation->marker) : SPAN("");
}

void batch_check_ready(struct memlane_batch *batch) {
	if (batch->ready ||
	    (batch->pending > 0 && (batch->delaying_loads > 0 || batch->load_count == 0)))
		return;
	batch->ready = true;
	TAILQ_INSERT_TAIL(&batch->client->ready, batch, ready_link);
}

void operation_stop_delaying_loads(struct operation *operation) {
	operation->batch->delaying_loads -= !operation->allows_loads;
	operation->allows_loads = true;
	batch_check_ready(operation->batch);
}

void operation_end(struct operation *operation) {
	DEBUG_ASSERT(operation->live && operation_has_result(operation));
	TAILQ_REMOVE(&operation->client->live, operation, live_link);
	operation->live = false;
	if (operation->batch != NULL) {
		operation->batch->pending--;
		operation_stop_delaying_loads(operation);
		operation->batch = NULL;
	}
	if (!operation->owned)
		operation_free(operation);
}

void operation_finish(struct operation *operation, enum memlane_status status) {
	operation_set_result(operation, status);
	operation_end(operation);
}
