// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/client_session.h"

#include "cache/value_ref.h"
#include "common/base/assertions.h"
#include "common/proto/reply.h"
#include "server/server.h"

#include <stdlib.h>

struct client_session {
	struct session *session;
	struct cache_worker *cache_worker;
	struct connection *connection;
};

struct stored_value {
	struct queued_value queued; // first, so that its functions find the rest
	struct value_ref ref;
};

static struct value_ref *ref_of(struct queued_value *value) {
	return &((struct stored_value *)value)->ref;
}

static bool peek_value(struct queued_value *value, char *target, size_t count) {
	ref_of(value)->remaining_bytes = value->remaining_bytes;
	return value_ref_peek(ref_of(value), target, count);
}

static size_t borrow_value(struct queued_value *value, void *session, struct iovec *pieces,
			   size_t capacity) {
	struct client_session *client = session;
	cache_worker_begin(client->cache_worker);
	ref_of(value)->remaining_bytes = value->remaining_bytes;
	return value_ref_gather(ref_of(value), pieces, capacity);
}

static void give_value_back(void *session) {
	struct client_session *client = session;
	cache_worker_end(client->cache_worker);
}

static bool value_has_copy(struct queued_value *value) {
	return value_ref_has_copy(ref_of(value));
}

static void close_value(struct queued_value *value) {
	value_ref_close(ref_of(value));
	free(value);
}

// The worker has been online since it found the item. Without a reference, the value is copied.
static void refer_to_value(struct client_session *client, struct buffer *output) {
	ASSERT(client->connection->output.value == NULL);
	struct stored_value *value = malloc(sizeof(*value));
	if (value == NULL || !value_ref_open(&value->ref, cache_worker_cache(client->cache_worker),
					     output->gap_source)) {
		free(value);
		reply_fill_gap(output, cache_worker_reader(client->cache_worker)->store);
		return;
	}
	value->queued = (struct queued_value){
		.remaining_bytes = value->ref.remaining_bytes,
		.peek = peek_value,
		.borrow = borrow_value,
		.give_back = give_value_back,
		.has_copy = value_has_copy,
		.close = close_value,
	};
	client->connection->output.value = &value->queued;
}

static void *create(void *service, struct connection *connection) {
	struct server_thread *thread = service;
	struct session *session =
		session_create(&thread->server->service, thread->cache_worker, false);
	struct client_session *client = session != NULL ? malloc(sizeof(*client)) : NULL;
	if (client == NULL) {
		session_destroy(session);
		return NULL;
	}
	*client = (struct client_session){session, thread->cache_worker, connection};
	session_connect(session, peer_of_socket(connection->descriptor), connection);
	return client;
}

static void destroy(void *argument) {
	struct client_session *client = argument;
	session_disconnect(client->session, client->connection->close_reason);
	session_destroy(client->session);
	free(client);
}

static struct session_outcome run(void *argument, struct span input, struct buffer *output,
				  struct session_turn turn) {
	struct client_session *client = argument;
	cache_worker_begin(client->cache_worker);
	output->least_gap_bytes = VALUE_REF_MINIMUM_BYTES;
	struct session_outcome outcome = session_run(client->session, input, output, turn);
	output->least_gap_bytes = 0;
	if (output->gap_source != NULL)
		refer_to_value(client, output);
	cache_worker_end(client->cache_worker);
	return outcome;
}

static struct session_outcome refuse(void *argument, struct span input, struct buffer *output) {
	struct client_session *client = argument;
	cache_worker_begin(client->cache_worker);
	struct session_outcome outcome = session_refuse(client->session, input, output);
	cache_worker_end(client->cache_worker);
	return outcome;
}

const struct session_kind client_session_kind = {create, destroy, run, refuse};

struct suspended_connection *client_session_suspend(struct connection *connection) {
	struct suspended_connection *suspended = suspended_create(connection->descriptor);
	if (suspended == NULL) {
		connection_close(connection);
		return NULL;
	}
	struct client_session *client = connection->session;
	cache_worker_begin(client->cache_worker);
	suspended->session =
		session_suspend(client->session, &suspended->input_start, &suspended->output_end);
	cache_worker_end(client->cache_worker);
	suspended->session.login = connection->admission.login;
	if (connection->admission.tls != NULL) {
		// Its keys end with this process.
		suspended->descriptor = -1;
		connection_close(connection);
		return suspended;
	}
	suspended->input = connection->input;
	suspended->output = connection->output;
	connection->input = (struct byte_queue){0};
	connection->output = (struct send_queue){0};
	connection_detach(connection);
	return suspended;
}

bool client_sessions_readmit(const struct front_end *front, struct suspended_list *connections) {
	struct suspended_list kept = {0};
	bool closed_stock = false;
	for (struct suspended_connection *next; (next = suspended_list_pop(connections)) != NULL;) {
		if (admission_may_resume(front, next->descriptor, next->session.login)) {
			SLIST_INSERT_HEAD(&kept, next, link);
		} else {
			closed_stock |= suspended_may_lose_delete(next);
			suspended_destroy(next);
		}
	}
	*connections = kept;
	return !closed_stock;
}

void client_session_resume(struct connection_set *set, struct suspended_connection *suspended) {
	struct connection *connection = connection_open(set, suspended->descriptor);
	suspended->descriptor = -1;
	if (connection == NULL)
		return;
	struct client_session *client = connection->session;
	session_resume(client->session, &suspended->session);
	admission_resume(&connection->admission, suspended->session.login);
	connection->input = suspended->input;
	connection->output = suspended->output;
	suspended->input = (struct byte_queue){0};
	suspended->output = (struct send_queue){0};
	connection_resume(connection);
}
