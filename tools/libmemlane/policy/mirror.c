// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/mirror.h"

#include "libmemlane/policy/delivery.h"

#include <stdlib.h>

#define COPY_AGE_LIMIT_MS 1000
// How often a write copies a value that others keep changing. Each of those copies it too.
#define ATTEMPT_LIMIT 3

struct mirror_copy {
	struct command command; // it has one under way at a time
	struct operation *operation;
	struct server *original, *mirror;
	uint64_t asked_ms;
	uint64_t flags;
	uint32_t ttl_s;
	size_t length;
	char *value; // on the heap
};

static struct mirror_copy *copy_of(struct command *command) {
	return CONTAINER_OF(command, struct mirror_copy, command);
}

static void delete_again(struct operation *operation) {
	for (struct delivery *next = operation->writing.deliveries; next != NULL; next = next->next)
		if (next->is_for_drained)
			delivery_undo(next, 0);
}

// A server may be in a drained cluster and in a serving one, so all are flushed again.
static void flush_again(struct operation *operation) {
	struct route route = route_from(operation->client->home, SPAN(""));
	if (operation->request.ttl_s != 0 ||
	    !route_find_drained(operation->client, &route, SPAN("")))
		return;
	for (struct delivery *next = operation->writing.deliveries; next != NULL; next = next->next)
		delivery_flush_again(next);
}

// ---- The copy ----

void mirror_free(struct operation *operation) {
	if (operation->writing.mirror_copy != NULL)
		free(operation->writing.mirror_copy->value);
	free(operation->writing.mirror_copy);
	operation->writing.mirror_copy = NULL;
}

static void copy_end(struct mirror_copy *copy, bool may_be_wrong) {
	struct operation *operation = copy->operation;
	mirror_free(operation);
	if (may_be_wrong)
		delete_again(operation);
	else
		operation->writing.mirror_attempts = ATTEMPT_LIMIT;
	write_count_answer(operation);
}

static void copy_send(struct mirror_copy *copy, struct server *server, struct command command) {
	command.key = copy->operation->key.text;
	copy->command = command;
	server_submit(server, &copy->command);
}

static void read_original(struct mirror_copy *copy, command_done *done) {
	copy->asked_ms = copy->operation->client->transport.now_ms;
	copy_send(copy, copy->original,
		  (struct command){.kind = COMMAND_GET, .details = true, .done = done});
}

static void second_read_done(struct command *command, const struct answer *answer) {
	struct mirror_copy *copy = copy_of(command);
	bool outlives = answer->ttl_s != 0 && (copy->ttl_s == 0 || copy->ttl_s > answer->ttl_s);
	bool is_same = answer->status == MEMLANE_OK && answer->flags == copy->flags &&
		       span_equal(answer->value, (struct span){copy->value, copy->length});
	copy_end(copy, !is_same || outlives);
}

// Without an answer, the add may yet run.
static void add_done(struct command *command, const struct answer *answer) {
	struct mirror_copy *copy = copy_of(command);
	if (answer->status == MEMLANE_OK)
		read_original(copy, second_read_done);
	else
		copy_end(copy, answer->status == MEMLANE_UNAVAILABLE);
}

// A set copies only its own value. Another's could be one that has since been deleted, by a delete
// that was acknowledged after that value's set was.
static bool is_worth_copying(const struct operation *operation, const struct answer *answer) {
	const struct memlane_request *request = &operation->request;
	return answer->status == MEMLANE_OK &&
	       (answer->ttl_s == 0 || answer->ttl_s > COPY_TTL_MARGIN_S) &&
	       (request->verb != MEMLANE_SET ||
		span_equal(answer->value, (struct span){request->value, request->value_length}));
}

static void first_read_done(struct command *command, const struct answer *answer) {
	struct mirror_copy *copy = copy_of(command);
	if (is_worth_copying(copy->operation, answer))
		copy->value = malloc(answer->value.length + 1);
	if (copy->value == NULL) {
		copy_end(copy, false);
		return;
	}
	memcpy(copy->value, answer->value.data, answer->value.length);
	copy->length = answer->value.length;
	copy->flags = answer->flags;
	copy->ttl_s = answer->ttl_s != 0 ? answer->ttl_s - COPY_TTL_MARGIN_S : 0;
	copy_send(copy, copy->mirror,
		  (struct command){.kind = COMMAND_ADD,
				   .value = {copy->value, copy->length},
				   .flags = copy->flags,
				   .version = answer->version,
				   .ttl_s = copy->ttl_s,
				   .send_by_ms = copy->asked_ms + COPY_AGE_LIMIT_MS,
				   .done = add_done});
}

// Reading a value that has just been marked stale would take the W that is due to a client.
static bool may_leave_value(const struct memlane_request *request) {
	if (request->verb == MEMLANE_META)
		return request->meta[1] != 'd' && strstr(request->meta, " I") == NULL;
	return request->verb != MEMLANE_DELETE;
}

// Only a delivery can queue the delete that takes a wrong copy back.
static bool has_deleted_at(const struct operation *operation, const struct server *mirror) {
	const struct delivery *next = operation->writing.deliveries;
	while (next != NULL && next->owner != mirror)
		next = next->next;
	return next != NULL && next->is_for_drained && next->command.kind == COMMAND_DELETE;
}

static void copy_begin(struct operation *operation) {
	const struct memlane_client *client = operation->client;
	const struct server_pool *deciding =
		client_deciding_server_pool(client, operation->key.text);
	struct server *mirror = client_mirror_server(client, &operation->key);
	if (deciding == NULL || mirror == NULL || !has_deleted_at(operation, mirror) ||
	    !may_leave_value(&operation->request))
		return;
	struct server *original =
		client_server(client, server_pool_owner(deciding, 0, &operation->key));
	struct mirror_copy *copy = server_is_readable(original) ? malloc(sizeof(*copy)) : NULL;
	if (copy == NULL)
		return;
	*copy = (struct mirror_copy){
		.operation = operation, .original = original, .mirror = mirror};
	operation->writing.mirror_copy = copy;
	operation->writing.outstanding++;
	read_original(copy, first_read_done);
}

void mirror_continue(struct operation *operation) {
	struct writing *writing = &operation->writing;
	enum memlane_verb verb = operation->request.verb;
	bool is_first = !writing->is_mirroring;
	writing->is_mirroring = true;
	if (operation->client->home->fallback == NULL || operation->request.server != NULL)
		return;
	// Other writes delete only after their answer in any case.
	if (is_first && (verb == MEMLANE_SET || verb == MEMLANE_DELETE))
		delete_again(operation);
	if (is_first && verb == MEMLANE_FLUSH_ALL)
		flush_again(operation);
	if (writing->outstanding == 0 && !operation_has_result(operation) &&
	    writing->mirror_attempts++ < ATTEMPT_LIMIT)
		copy_begin(operation);
}
