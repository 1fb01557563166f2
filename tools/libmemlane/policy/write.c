// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/write.h"

#include "common/base/assertions.h"
#include "libmemlane/transport/delete_queue.h"

#include <stdlib.h>

// The write's part for one server.
struct delivery {
	struct command command;
	struct delivery *next;
	struct operation *operation;
	struct server *owner;
	struct server *next_hop; // the owner, or a router
	bool has_added; // it was an add, and stored
};

static operation_step write_plan;

// Whether a server that misses the write must get a delete later. A marker is excluded, since by
// then it may be another write's.
static bool leaves_old_value(const struct operation *operation) {
	enum memlane_verb verb = operation->request.verb;
	return operation->request.server == NULL && (verb == MEMLANE_SET || verb == MEMLANE_DELETE);
}

void write_free(struct operation *operation) {
	for (struct delivery *next = operation->writing.deliveries; next != NULL;) {
		struct delivery *delivery = next;
		next = delivery->next;
		free(delivery);
	}
	operation->writing.deliveries = NULL;
}

// ---- Late writes, and the end of any write ----

// A late write may be waiting for a replica, a router or an earlier write of its key. It always
// counts against its key's own server, since that is known before it begins and does not change.
static struct server *charged_server(struct operation *write) {
	return write->request.server != NULL ? named_server(write)
					     : client_home_server(write->client, &write->key);
}

static size_t held_bytes(const struct operation *write) {
	return sizeof(*write) + write->request.key_length + write->request.value_length;
}

static void late_add(struct operation *write) {
	if (!write->live || write->writing.is_late)
		return;
	struct transport *transport = &write->client->transport;
	struct server *server = charged_server(write);
	if (server->late_bytes <= transport->settings.late_bytes)
		server->within_late_limit_ms = transport->polling_time_ms;
	server->late_bytes += held_bytes(write);
	transport->counters.late_bytes += held_bytes(write);
	write->writing.is_late = true;
}

// A healthy server can be over late-limit for a moment after a burst. So writes are refused only
// once it has stayed over the limit for tcp-timeout-ms in which the client was polling.
static bool late_admits(struct operation *write) {
	const struct transport *transport = &write->client->transport;
	const struct client_settings *settings = &transport->settings;
	// The usual case, in which the key need not be hashed.
	if (transport->counters.late_bytes <= settings->late_bytes)
		return true;
	const struct server *server = charged_server(write);
	return server->late_bytes <= settings->late_bytes ||
	       transport->polling_time_ms < server->within_late_limit_ms + settings->tcp_timeout_ms;
}

static void forget_last_write(struct operation *write) {
	if (write->writing.is_last)
		keyset_remove(&write->client->last_writes, &write->entry);
	write->writing.is_last = false;
}

static void write_finish(struct operation *write, enum memlane_status status) {
	struct memlane_client *client = write->client;
	DEBUG_ASSERT(write->writing.outstanding == 0);
	if (write->writing.is_late) {
		charged_server(write)->late_bytes -= held_bytes(write);
		counters_of(write)->late_bytes -= held_bytes(write);
	}
	forget_last_write(write);
	TAILQ_CONCAT(&client->runnable, &write->writing.waiters, link);
	client->write_count--;
	write_free(write);
	operation_finish(write, status);
}

// The only step of a write that was not admitted. It is counted, as nobody may read its result.
static void late_refuse(struct operation *write) {
	struct client_counters *counters = counters_of(write);
	enum memlane_verb verb = write->request.verb;
	counters->late_refusals++;
	bool is_dropped_delete = verb == MEMLANE_SET || verb == MEMLANE_DELETE;
	counters->deletes_dropped += is_dropped_delete;
	charged_server(write)->has_unqueued_writes |= is_dropped_delete;
	local_cache_note_write(&write->client->local, &write->entry);
	struct answer answer = {
		.status = MEMLANE_UNAVAILABLE,
		.message = SPAN("its keys' writes, to it or to other servers, are past late-limit"),
	};
	operation_note_answer(write, charged_server(write), &answer);
	write_finish(write, answer.status);
}

// ---- Delivery to one server ----

// The result is the worst of the servers' answers.
static unsigned severity_of(enum memlane_status status) {
	static const unsigned severities[MEMLANE_PENDING + 1] = {
		[MEMLANE_MISS] = 1,        [MEMLANE_OK] = 2,          [MEMLANE_REFUSED] = 3,
		[MEMLANE_QUEUED] = 4,      [MEMLANE_UNSUPPORTED] = 5, [MEMLANE_SERVER_ERROR] = 6,
		[MEMLANE_UNAVAILABLE] = 7, [MEMLANE_NO_MEMORY] = 8,
	};
	return severities[status];
}

// True if this is the worst status so far.
static bool write_note_status(struct operation *operation, enum memlane_status status) {
	bool is_worse = severity_of(status) > severity_of(operation->writing.status);
	if (is_worse)
		operation->writing.status = status;
	return is_worse;
}

// A set that has timed out, and has not left yet, is turned into a delete, and such an add is
// dropped. It would leave whenever the application next calls the client, and a value sent that
// late could overwrite newer ones. A delete still removes the old value.
static void cancel_value(const struct operation *operation, struct command *command) {
	const struct memlane_request *request = &operation->request;
	if (operation->result.status != MEMLANE_TIMED_OUT || request->server != NULL ||
	    request->version != 0)
		return;
	if (request->verb == MEMLANE_SET) {
		command->kind = COMMAND_DELETE;
		command->flags = 0;
	} else if (command->kind == COMMAND_ADD) {
		command->send_by_ms = operation->client->transport.now_ms;
	}
}

// twemproxy reports a server that it cannot reach as SERVER_ERROR, just as it passes on that
// server's own errors. So any but the two usual errors of a server counts as the router's.
static bool is_routers_failure(const struct answer *answer) {
	return answer->status == MEMLANE_UNAVAILABLE ||
	       (answer->status == MEMLANE_SERVER_ERROR &&
		!span_starts_with(answer->message, SPAN("SERVER_ERROR object too large")) &&
		!span_starts_with(answer->message, SPAN("SERVER_ERROR out of memory")));
}

static void delivery_done(struct command *command, const struct answer *answer) {
	struct delivery *delivery = CONTAINER_OF(command, struct delivery, command);
	struct operation *operation = delivery->operation;
	enum memlane_status status = answer->status;
	bool router_failed = delivery->next_hop != delivery->owner && is_routers_failure(answer);
	delivery->has_added = command->kind == COMMAND_ADD && status == MEMLANE_OK;
	if (router_failed && command_may_repeat(command)) {
		delivery->next_hop = delivery->owner;
		server_submit(delivery->owner, command);
		return;
	}
	if ((status == MEMLANE_UNAVAILABLE || router_failed) && leaves_old_value(operation) &&
	    delete_queue_add(delivery->owner, &operation->entry, command->holdoff_s))
		status = MEMLANE_QUEUED;
	if (write_note_status(operation, status))
		operation_note_answer(operation, delivery->next_hop, answer);
	if (--operation->writing.outstanding == 0)
		operation_schedule(operation, write_plan);
}

// Each server gets the first command that is planned for it, and no other. `router` may be NULL.
static void write_deliver(struct operation *operation, const struct endpoint *owner,
			  const struct endpoint *router, struct command command) {
	struct server *server = client_server(operation->client, owner);
	struct writing *writing = &operation->writing;
	for (const struct delivery *known = writing->deliveries; known != NULL; known = known->next)
		if (known->owner == server)
			return;
	struct delivery *delivery = malloc(sizeof(*delivery));
	if (delivery == NULL) {
		write_note_status(operation, MEMLANE_NO_MEMORY);
		return;
	}
	struct server *next_hop =
		router != NULL ? client_server(operation->client, router) : server;
	if (server->down || next_hop->down)
		next_hop = server;
	*delivery = (struct delivery){command, writing->deliveries, operation, server,
				      .next_hop = next_hop};
	cancel_value(operation, &delivery->command);
	delivery->command.done = delivery_done;
	writing->deliveries = delivery;
	writing->outstanding++;
	counters_of(operation)->router_writes += next_hop->endpoint->public.is_router;
	server_submit(next_hop, &delivery->command);
}

// A fill goes to one replica only, so the others may lack the key and store an add that the first
// refused. Their copies would then differ, so those are deleted.
static void write_undo_adds(struct operation *operation) {
	for (struct delivery *next = operation->writing.deliveries; next != NULL;
	     next = next->next) {
		if (!next->has_added)
			continue;
		next->command = (struct command){
			.kind = COMMAND_DELETE, .key = operation->key.text, .done = delivery_done};
		operation->writing.outstanding++;
		server_submit(next->owner, &next->command);
	}
}

// If every cluster is drained, a set turns into deletes alone, which must not count as stored.
static bool write_stores_nowhere(const struct operation *operation) {
	for (const struct delivery *next = operation->writing.deliveries; next != NULL;
	     next = next->next)
		if (next->command.kind == COMMAND_SET)
			return false;
	return operation->request.verb == MEMLANE_SET &&
	       severity_of(operation->writing.status) <= severity_of(MEMLANE_OK);
}

// ---- The choice of servers ----

// `verb` is the request's own, or MEMLANE_DELETE for a server that must only lose its value.
static struct command command_for(const struct operation *operation, enum memlane_verb verb,
				  const struct server_pool *server_pool) {
	const struct memlane_request *request = &operation->request;
	struct command command = {.kind = COMMAND_DELETE, .key = operation->key.text};
	if (verb == MEMLANE_SET || verb == MEMLANE_ADD) {
		command.kind = verb == MEMLANE_SET ? COMMAND_SET : COMMAND_ADD;
		command.value = (struct span){request->value, request->value_length};
		command.flags = request->flags;
	}
	if (verb == request->verb) {
		command.version = request->version;
		command.ttl_s = server_pool_limit_ttl(server_pool, request->ttl_s);
		command.holdoff_s = request->holdoff_s;
	}
	return command;
}

// In a cold cluster, keeps out copies from the warm one. A versioned delete does that with its
// tombstone, whose TTL may end up to a second early.
static void hold_off_copies(struct command *command) {
	command->holdoff_s = MAX(command->holdoff_s, COLD_HOLDOFF_S);
	if (command->kind == COMMAND_DELETE && command->ttl_s != 0)
		command->ttl_s = MAX(command->ttl_s, COLD_HOLDOFF_S + 1);
}

static void deliver_to_server_pool(struct operation *operation,
				   const struct server_pool *server_pool, enum memlane_verb verb) {
	bool is_cold = client_mode(operation->client, server_pool->cluster) == MEMLANE_COLD;
	struct command command = command_for(operation, verb, server_pool);
	if (is_cold)
		hold_off_copies(&command);
	struct memlane_request request = operation->request;
	request.verb = verb;
	const struct endpoint *router = server_pool_write_router(server_pool, &request, is_cold);
	for (size_t copy = 0; copy < server_pool_copies(server_pool); copy++)
		write_deliver(operation, server_pool_owner(server_pool, copy, &operation->key),
			      router, command);
}

// A drained cluster takes no values, but it gets a delete, or it would serve the old value when it
// returns.
static void deliver_to_cluster(struct operation *operation, const struct cluster *cluster) {
	const struct server_pool *server_pool = cluster_server_pool(cluster, operation->key.text);
	bool is_drained = client_mode(operation->client, server_pool->cluster) == MEMLANE_DRAINED;
	deliver_to_server_pool(operation, server_pool,
			       is_drained ? MEMLANE_DELETE : operation->request.verb);
}

// Whether the key may be in this server pool because of a recent failover.
static bool is_substitute(struct operation *operation, const struct server_pool *server_pool) {
	const struct memlane_client *client = operation->client;
	for (size_t copy = 0; copy < server_pool_copies(server_pool); copy++) {
		const struct endpoint *owner =
			server_pool_owner(server_pool, copy, &operation->key);
		if (client_server(client, owner)->substitute_until_ms > client->transport.now_ms)
			return true;
	}
	return false;
}

// Sends the write to the server pool that our reads would use now. If those have to skip a dead
// server, or lately did, the key is also deleted wherever else on the route they might look.
static void deliver_along_route(struct operation *operation) {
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
			route_note_substitute(client, &route, server);
		if (server != NULL)
			deliver_to_server_pool(operation, route.server_pool,
					       operation->request.verb);
		else if (diverted || is_substitute(operation, route.server_pool))
			deliver_to_server_pool(operation, route.server_pool, MEMLANE_DELETE);
	} while ((!served || diverted || client->substitute_until_ms > client->transport.now_ms) &&
		 route_advance(&route, key));
}

// Runs each time that all answers are in. It sends more commands, or ends the operation.
static void write_plan(struct operation *operation) {
	struct writing *writing = &operation->writing;
	if (leaves_old_value(operation))
		deliver_along_route(operation);
	else if (writing->status == MEMLANE_REFUSED)
		write_undo_adds(operation);
	if (writing->outstanding > 0)
		return;
	if (write_stores_nowhere(operation))
		writing->status = MEMLANE_UNAVAILABLE;
	write_finish(operation, writing->status);
}

static void begin_set_or_delete(struct operation *operation) {
	struct memlane_client *client = operation->client;
	const struct memlane_config *config = client->config;
	deliver_to_cluster(operation, client->home);
	for (size_t i = 0;
	     (operation->request.options & MEMLANE_WHOLE_REGION) && i < config->cluster_count; i++)
		if (names_equal(config->clusters[i].region, client->home->region))
			deliver_to_cluster(operation, &config->clusters[i]);
	// Without this delete, the old value would be copied back once the hold-off is over.
	const struct server_pool *warm_server_pool =
		client_warm_server_pool(client, operation->key.text);
	if (warm_server_pool != NULL)
		deliver_to_server_pool(operation, warm_server_pool, MEMLANE_DELETE);
}

// An add that failed over could succeed in two places, so it goes to one server pool only.
static void begin_add(struct operation *operation) {
	struct route route = route_from(operation->client->home, operation->key.text);
	while (route.server_pool->kind != SERVER_POOL_DATA ||
	       !route_is_open(operation->client, &route, operation->key.text)) {
		if (!route_advance(&route, operation->key.text)) {
			write_note_status(operation, MEMLANE_UNAVAILABLE);
			return;
		}
	}
	deliver_to_server_pool(operation, route.server_pool, MEMLANE_ADD);
}

static void begin_marker(struct operation *operation) {
	const struct memlane_request *request = &operation->request;
	const struct server_pool *markers = operation->client->home->markers;
	if (markers == NULL) {
		write_note_status(operation, MEMLANE_OK);
		return;
	}
	struct hashed_key marker = {.text = operation_marker(operation)};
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
					      : server_pool_owner(markers, 0, &marker),
			      NULL, command);
}

static void begin_for_named_server(struct operation *operation) {
	const struct endpoint *endpoint = endpoint_of(operation->request.server);
	struct command command = command_for(operation, operation->request.verb, NULL);
	if (operation->request.verb == MEMLANE_FLUSH)
		command.kind = COMMAND_FLUSH;
	if (client_mode(operation->client, endpoint->cluster) == MEMLANE_COLD)
		hold_off_copies(&command);
	// An add replaces nothing, so one that is lost leaves no old value.
	named_server(operation)->has_unqueued_writes |= command.kind != COMMAND_ADD;
	write_deliver(operation, endpoint, NULL, command);
}

static void write_begin(struct operation *operation) {
	enum memlane_verb verb = operation->request.verb;
	operation->writing.status = MEMLANE_PENDING;
	local_cache_note_write(&operation->client->local, &operation->entry);
	if (verb == MEMLANE_MARK || verb == MEMLANE_UNMARK)
		begin_marker(operation);
	else if (operation->request.server != NULL)
		begin_for_named_server(operation);
	else if (verb == MEMLANE_ADD)
		begin_add(operation);
	else
		begin_set_or_delete(operation);
	write_plan(operation);
}

// NULL if there is none, or the request names its server: one connection keeps those in order.
static struct operation *last_write_before(struct operation *operation) {
	if (operation->request.server != NULL)
		return NULL;
	struct keyset_entry *found =
		keyset_find(&operation->client->last_writes, &operation->entry);
	return found != NULL ? CONTAINER_OF(found, struct operation, entry) : NULL;
}

void schedule_after_writes(struct operation *operation, operation_step *step) {
	struct operation *earlier = last_write_before(operation);
	operation->resume = step;
	TAILQ_INSERT_TAIL(earlier != NULL ? &earlier->writing.waiters
					  : &operation->client->runnable,
			  operation, link);
}

void write_submit(struct operation *operation) {
	operation->client->write_count++;
	if (!late_admits(operation)) {
		operation_schedule(operation, late_refuse);
		return;
	}
	schedule_after_writes(operation, write_begin);
	if (operation->request.server != NULL)
		return;
	struct operation *earlier = last_write_before(operation);
	if (earlier != NULL)
		forget_last_write(earlier);
	keyset_add(&operation->client->last_writes, &operation->entry);
	operation->writing.is_last = true;
}

void write_abandon(struct operation *operation) {
	for (struct delivery *next = operation->writing.deliveries; next != NULL; next = next->next)
		cancel_value(operation, &next->command);
	late_add(operation);
}
