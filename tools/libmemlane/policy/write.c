// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A write goes to every copy in its own pool, and to wherever this client may read the key instead.
// As a failure can change where that is, the plan is made again after each wave of answers.

#include "libmemlane/policy/write.h"

static struct command command_for(const struct operation *operation, enum memlane_verb verb,
				  const struct pool *pool) {
	const struct memlane_request *request = &operation->request;
	struct command command = {.kind = COMMAND_DELETE, .key = operation->key.text};
	if (verb == MEMLANE_SET || verb == MEMLANE_ADD) {
		command.kind = verb == MEMLANE_SET ? COMMAND_SET : COMMAND_ADD;
		command.value = (struct span){request->value, request->value_length};
		command.flags = request->flags;
	}
	if (verb == request->verb) {
		command.version = request->version;
		command.ttl_s = pool_bound_ttl(pool, request->ttl_s);
		command.holdoff_s = request->holdoff_s;
	}
	return command;
}

// A tombstone takes a hold-off's place, and its TTL may end up to a second early.
static void hold_off_copies(struct command *command) {
	command->holdoff_s = MAX(command->holdoff_s, COLD_HOLDOFF_S);
	if (command->kind == COMMAND_DELETE && command->ttl_s != 0)
		command->ttl_s = MAX(command->ttl_s, COLD_HOLDOFF_S + 1);
}

static void deliver_to_pool(struct operation *operation, const struct pool *pool,
			    enum memlane_verb verb) {
	bool is_cold = client_mode(operation->client, pool->cluster) == MEMLANE_COLD;
	struct command command = command_for(operation, verb, pool);
	if (is_cold)
		hold_off_copies(&command);
	struct memlane_request request = operation->request;
	request.verb = verb;
	const struct endpoint *router = pool_carrier(pool, &request, is_cold);
	for (size_t copy = 0; copy < pool_copies(pool); copy++)
		write_deliver(operation, pool_owner(pool, copy, &operation->key), router, command);
}

// A drained cluster takes no values, but must not keep an old one for its return.
static void deliver_to_cluster(struct operation *operation, const struct cluster *cluster) {
	const struct pool *pool = cluster_pool(cluster, operation->key.text);
	bool is_drained = client_mode(operation->client, pool->cluster) == MEMLANE_DRAINED;
	deliver_to_pool(operation, pool, is_drained ? MEMLANE_DELETE : operation->request.verb);
}

static bool is_borrowed(struct operation *operation, const struct pool *pool) {
	const struct transport *transport = &operation->client->transport;
	for (size_t copy = 0; copy < pool_copies(pool); copy++)
		if (transport_server(transport, pool_owner(pool, copy, &operation->key))
			    ->borrowed_until_ms > transport->now_ms)
			return true;
	return false;
}

// The place that our reads would use gets the write. If they have had to pass a dead server, or
// lately did, the places that they might use next lose their value.
static void follow_reads(struct operation *operation) {
	struct memlane_client *client = operation->client;
	struct span key = operation->key.text;
	struct route route = route_from(client->home, key);
	bool served = false, diverted = false;
	do {
		bool is_open = !served && route_is_open(client, &route, key);
		struct server *server =
			is_open ? route_next_copy(client, &route, &operation->key) : NULL;
		diverted |= is_open && server == NULL;
		served |= server != NULL;
		if (server != NULL && operation->request.verb == MEMLANE_SET)
			route_note_borrowed(client, &route, server);
		if (server != NULL)
			deliver_to_pool(operation, route.pool, operation->request.verb);
		else if (diverted || is_borrowed(operation, route.pool))
			deliver_to_pool(operation, route.pool, MEMLANE_DELETE);
	} while ((!served || diverted || client->borrowed_until_ms > client->transport.now_ms) &&
		 route_advance(&route, key));
}

void write_plan(struct operation *operation) {
	struct writing *writing = &operation->writing;
	if (leaves_old_value(operation))
		follow_reads(operation);
	else if (writing->status == MEMLANE_REFUSED)
		write_undo_adds(operation);
	if (writing->outstanding > 0)
		return;
	if (write_stores_nowhere(operation))
		writing->status = MEMLANE_UNAVAILABLE;
	write_free(operation);
	operation_finish(operation, writing->status);
}

static void begin_change(struct operation *operation) {
	struct memlane_client *client = operation->client;
	const struct memlane_config *config = client->config;
	deliver_to_cluster(operation, client->home);
	for (size_t i = 0;
	     (operation->request.options & MEMLANE_WHOLE_REGION) && i < config->cluster_count; i++)
		if (names_equal(config->clusters[i].region, client->home->region))
			deliver_to_cluster(operation, &config->clusters[i]);
	// Or the old value would be copied back once the hold-off is over.
	const struct pool *warm_pool = client_warm_pool(client, operation->key.text);
	if (warm_pool != NULL)
		deliver_to_pool(operation, warm_pool, MEMLANE_DELETE);
}

// An add that failed over could succeed twice, so it tries one pool.
static void begin_add(struct operation *operation) {
	struct route route = route_from(operation->client->home, operation->key.text);
	while (route.pool->kind != POOL_DATA ||
	       !route_is_open(operation->client, &route, operation->key.text)) {
		if (!route_advance(&route, operation->key.text)) {
			write_note_status(operation, MEMLANE_UNAVAILABLE);
			return;
		}
	}
	deliver_to_pool(operation, route.pool, MEMLANE_ADD);
}

static void begin_marker(struct operation *operation) {
	const struct memlane_request *request = &operation->request;
	const struct pool *markers = operation->client->home->markers;
	if (markers == NULL) {
		write_note_status(operation, MEMLANE_OK);
		return;
	}
	struct placed_key marker = {.text = operation_marker(operation)};
	struct command command = {.kind = COMMAND_DELETE, .key = marker.text};
	if (request->verb == MEMLANE_MARK) {
		command.kind = COMMAND_SET;
		command.value = SPAN("1");
		command.ttl_s = request->ttl_s != 0 ? request->ttl_s : markers->ttl_s;
	}
	if (marker.text.length == 0)
		write_note_status(operation, MEMLANE_NO_MEMORY);
	else
		write_deliver(operation,
			      request->server ? endpoint_of(request->server)
					      : pool_owner(markers, 0, &marker),
			      NULL, command);
}

static void begin_pinned(struct operation *operation) {
	const struct endpoint *endpoint = endpoint_of(operation->request.server);
	struct command command = command_for(operation, operation->request.verb, NULL);
	if (operation->request.verb == MEMLANE_FLUSH)
		command.kind = COMMAND_FLUSH;
	if (client_mode(operation->client, endpoint->cluster) == MEMLANE_COLD)
		hold_off_copies(&command);
	// An add replaces nothing, so one that is lost leaves no old value.
	transport_server(&operation->client->transport, endpoint)->has_unqueued_writes |=
		command.kind != COMMAND_ADD;
	write_deliver(operation, endpoint, NULL, command);
}

void write_begin(struct operation *operation) {
	enum memlane_verb verb = operation->request.verb;
	operation->writing.status = MEMLANE_PENDING;
	local_note_write(&operation->client->local, &operation->entry);
	if (verb == MEMLANE_MARK || verb == MEMLANE_UNMARK)
		begin_marker(operation);
	else if (operation->request.server != NULL)
		begin_pinned(operation);
	else if (verb == MEMLANE_ADD)
		begin_add(operation);
	else
		begin_change(operation);
	write_plan(operation);
}
