// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/batch.h"
#include "libmemlane/policy/late.h"
#include "libmemlane/policy/read.h"

#include <stdlib.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MESSAGE_BYTES 256

struct operation *operation_new(struct memlane_client *client,
				const struct memlane_request *request) {
	size_t key_length = request->key_length;
	struct operation *operation =
		malloc(sizeof(*operation) + key_length + 1 + request->value_length);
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
	operation->entry.key = operation->key.text;
	operation->entry.hash = XXH3_64bits_withSeed(key, key_length, client->hash_seed);
	TAILQ_INIT(&operation->followers);
	return operation;
}

void operation_free(struct operation *operation) {
	write_free(operation);
	free(operation->value);
	free(operation->message);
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

// All sleep equally long, so the list stays in order.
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

static bool is_write(const struct operation *operation) {
	return operation->request.verb != MEMLANE_GET && operation->request.verb != MEMLANE_FETCH;
}

static void forget_last_write(struct operation *write) {
	if (write->is_last_write)
		keyset_remove(&write->client->last_writes, &write->entry);
	write->is_last_write = false;
}

// A datagram could overtake a write on TCP, or a direct write one that goes through a router. So a
// request waits for the earlier writes of its key, even those whose deadline has passed.
void operation_begin(struct operation *operation) {
	struct memlane_client *client = operation->client;
	operation->live = true;
	TAILQ_INSERT_TAIL(&client->live, operation, live_link);
	client->write_count += is_write(operation);
	if (is_write(operation) && !late_admits(operation)) {
		operation_schedule(operation, late_refuse);
		return;
	}
	bool is_ordered = operation->request.server == NULL;
	struct keyset_entry *found =
		is_ordered ? keyset_find(&client->last_writes, &operation->entry) : NULL;
	struct operation *earlier = found ? CONTAINER_OF(found, struct operation, entry) : NULL;
	operation->resume = is_write(operation) ? write_begin : read_begin;
	TAILQ_INSERT_TAIL(earlier != NULL ? &earlier->followers : &client->runnable, operation,
			  link);
	if (!is_ordered || !is_write(operation))
		return;
	if (earlier != NULL)
		forget_last_write(earlier);
	keyset_add(&client->last_writes, &operation->entry);
	operation->is_last_write = true;
}

static const char *plain_message(enum memlane_status status) {
	static const char *const messages[MEMLANE_PENDING] = {
		[MEMLANE_LOST] = "no whole reply over UDP within udp-timeout-ms",
		[MEMLANE_REFUSED] = "the key has a value, a hold-off or a higher version",
		[MEMLANE_UNAVAILABLE] = "every server that could hold the key is down or drained",
		[MEMLANE_TIMED_OUT] = "no result within the deadline",
		[MEMLANE_CALLBACK_FAILED] = "the loader failed",
		[MEMLANE_NO_MEMORY] = "out of memory",
	};
	return messages[status] != NULL ? messages[status] : "";
}

void operation_settle(struct operation *operation, enum memlane_status status) {
	struct memlane_result *result = &operation->result;
	struct client_counters *counters = &operation->client->transport.counters;
	if (operation_is_settled(operation))
		return;
	result->status = status;
	bool failed = status != MEMLANE_OK && status != MEMLANE_MISS;
	result->message = failed && operation->message ? operation->message : plain_message(status);
	counters->lost += status == MEMLANE_LOST;
	counters->unavailable += status == MEMLANE_UNAVAILABLE;
	counters->timeouts += status == MEMLANE_TIMED_OUT;
}

void operation_blame(struct operation *operation, const struct server *server,
		     const struct answer *answer) {
	if (operation_is_settled(operation))
		return;
	operation->result.server = &server->endpoint->public;
	if (answer->status == MEMLANE_OK || answer->status == MEMLANE_MISS)
		return;
	char storage[MESSAGE_BYTES];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	buffer_append_format(&text, "%.100s: ", server->endpoint->public.name);
	if (answer->status == MEMLANE_UNSUPPORTED)
		buffer_append(&text, SPAN("it has no versions, hold-offs or 64-bit flags"));
	else if (answer->status == MEMLANE_LOST || answer->status == MEMLANE_REFUSED)
		buffer_append(&text, span_of(plain_message(answer->status)));
	else
		buffer_append_escaped(&text, answer->message);
	free(operation->message);
	operation->message = strndup(storage, text.length);
}

void operation_abandon(struct operation *operation, enum memlane_status status) {
	struct command *command = &operation->reading.command;
	operation_settle(operation, status);
	operation->batch = NULL;
	if (is_write(operation)) {
		write_withhold(operation);
		late_add(operation);
	} else if (command->kind == COMMAND_GET || command->kind == COMMAND_LEASE) {
		command->send_by_ms = operation->client->transport.now_ms;
	}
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

struct span operation_marker(struct operation *operation) {
	if (operation->marker == NULL)
		operation->marker = malloc(MEMLANE_KEY_LIMIT_BYTES);
	return operation->marker ? marker_key(operation->key.text, operation->marker) : SPAN("");
}

void operation_end(struct operation *operation) {
	struct memlane_client *client = operation->client;
	forget_last_write(operation);
	late_remove(operation);
	TAILQ_CONCAT(&client->runnable, &operation->followers, link);
	TAILQ_REMOVE(&client->live, operation, live_link);
	client->write_count -= is_write(operation);
	operation->live = false;
	if (operation->batch != NULL)
		batch_note_end(operation);
	if (!operation->owned)
		operation_free(operation);
}

void operation_finish(struct operation *operation, enum memlane_status status) {
	operation_settle(operation, status);
	operation_end(operation);
}
