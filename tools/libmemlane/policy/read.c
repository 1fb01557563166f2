// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/read.h"

void read_send(struct operation *operation, struct server *server, struct command command) {
	operation->reading.command = command;
	if (command.key.length == 0)
		operation->reading.command.key = operation->key.text;
	server_submit(server, &operation->reading.command);
}

bool read_may_use_udp(const struct operation *operation, const struct pool *pool) {
	if (operation->reading.over_tcp)
		return false;
	return pool != NULL ? !pool->tcp_only && !pool_is_behind_router(pool)
			    : !operation->request.server->is_router;
}

void read_settle(struct operation *operation, const struct answer *answer,
		 enum memlane_source source) {
	struct memlane_result *result = &operation->result;
	if (operation_is_settled(operation))
		return;
	result->source = source;
	result->value = operation->value;
	result->value_length = answer->value.length;
	result->flags = answer->flags;
	result->version = answer->version;
	result->ttl_s = answer->ttl_s;
	result->stale = answer->has_stale;
	operation_settle(operation, MEMLANE_OK);
}

void read_finish(struct operation *operation, const struct answer *answer,
		 enum memlane_source source) {
	if (operation_keep_value(operation, answer->value))
		read_settle(operation, answer, source);
	operation_finish(operation, MEMLANE_NO_MEMORY);
}

static void read_failed(struct operation *operation, enum memlane_status status) {
	if (operation->request.verb == MEMLANE_FETCH)
		fetch_without_cache(operation, status);
	else
		operation_finish(operation, status);
}

void read_missed(struct operation *operation) {
	if (operation->request.verb == MEMLANE_FETCH)
		fetch_missed(operation);
	else
		operation_finish(operation, MEMLANE_MISS);
}

static bool uses_local_cache(const struct operation *operation) {
	return operation->client->local.limit_bytes > 0 && operation->request.server == NULL &&
	       !(operation->request.options & MEMLANE_SKIP_LOCAL) && !read_wants_details(operation);
}

// The value's age counts from when we asked, which is before the server looked.
static void take_hit(struct operation *operation, const struct answer *answer) {
	struct memlane_client *client = operation->client;
	const struct reading *reading = &operation->reading;
	enum memlane_source source = route_source(client, &reading->route);
	counters_of(operation)->hits++;
	if (source == MEMLANE_FROM_POOL && uses_local_cache(operation))
		local_offer(&client->local, &operation->entry, reading->local_stamp, answer->value,
			    answer->flags,
			    reading->asked_ms + client->transport.settings.local_ttl_ms);
	read_finish(operation, answer, source);
}

static void take_miss(struct operation *operation, bool is_outdated) {
	struct memlane_client *client = operation->client;
	bool at_home = operation->request.server == NULL &&
		       route_source(client, &operation->reading.route) == MEMLANE_FROM_POOL;
	const struct pool *warm_pool =
		at_home ? client_warm_pool(client, operation->key.text) : NULL;
	counters_of(operation)->misses++;
	if (is_outdated && operation->request.verb == MEMLANE_FETCH)
		fetch_outdated(operation);
	else if (!is_outdated && warm_pool != NULL)
		warm_begin(operation, warm_pool);
	else
		read_missed(operation);
}

// One lost datagram does not make a server dead. Were it enough for the gutter, whose values nobody
// invalidates, every loss could bring an old value.
static void take_loss(struct operation *operation) {
	struct memlane_client *client = operation->client;
	struct reading *reading = &operation->reading;
	struct route rest = reading->route;
	bool may_move = operation->request.server == NULL &&
			(!server_is_readable(reading->server) ||
			 route_next_copy(client, &rest, &operation->key) != NULL);
	reading->lost = true;
	if (may_move)
		read_elsewhere(operation);
	else if (operation->request.verb == MEMLANE_FETCH &&
		 !client->transport.settings.load_when_down)
		read_again(operation);
	else
		read_failed(operation, MEMLANE_LOST);
}

static void get_done(struct command *command, const struct answer *answer) {
	struct operation *operation = reader_of(command);
	operation_blame(operation, operation->reading.server, answer);
	if (operation_is_settled(operation))
		operation_end(operation);
	else if (answer->status == MEMLANE_OK && answer->version >= operation->request.version)
		take_hit(operation, answer);
	else if (answer->status == MEMLANE_OK || answer->status == MEMLANE_MISS)
		take_miss(operation, answer->status == MEMLANE_OK);
	else if (answer->status == MEMLANE_LOST)
		take_loss(operation);
	else if (answer->status == MEMLANE_UNAVAILABLE)
		read_elsewhere(operation);
	else
		read_failed(operation, answer->status);
}

static void send_get(struct operation *operation) {
	struct reading *reading = &operation->reading;
	reading->asked_ms = operation->client->transport.now_ms;
	read_send(operation, reading->server,
		  (struct command){.kind = COMMAND_GET,
				   .details = read_wants_details(operation),
				   .over_udp = read_may_use_udp(operation, reading->route.pool),
				   .done = get_done});
}

void read_again(struct operation *operation) {
	operation->reading.over_tcp = true;
	send_get(operation);
}

// A server that was down already has failed no command of ours, but is the one to name.
static void blame_owner(struct operation *operation) {
	const struct server *owner = client_home_server(operation->client, &operation->key);
	struct answer answer = {MEMLANE_UNAVAILABLE,
				.message = owner->down ? span_of(owner->cause)
						       : SPAN("it has deletes to catch up on")};
	if (operation->message == NULL && !server_is_readable(owner))
		operation_blame(operation, owner, &answer);
}

void read_elsewhere(struct operation *operation) {
	struct memlane_client *client = operation->client;
	struct reading *reading = &operation->reading;
	bool is_routed = operation->request.server == NULL;
	reading->server =
		is_routed ? route_next_server(client, &reading->route, &operation->key) : NULL;
	if (reading->server == NULL) {
		if (is_routed)
			blame_owner(operation);
		read_failed(operation, reading->lost ? MEMLANE_LOST : MEMLANE_UNAVAILABLE);
		return;
	}
	enum memlane_source source = route_source(client, &reading->route);
	counters_of(operation)->replica_failovers += reading->route.copies_tried > 1;
	counters_of(operation)->gutter_reads += source == MEMLANE_FROM_GUTTER;
	counters_of(operation)->fallback_reads += source == MEMLANE_FROM_FALLBACK;
	route_note_borrowed(client, &reading->route, reading->server);
	send_get(operation);
}

void read_begin(struct operation *operation) {
	struct memlane_client *client = operation->client;
	struct reading *reading = &operation->reading;
	const struct local_item *item =
		uses_local_cache(operation)
			? local_get(&client->local, &operation->entry, client->transport.now_ms)
			: NULL;
	reading->local_stamp = local_stamp(&client->local, &operation->entry);
	reading->over_tcp = operation->request.options & MEMLANE_OVER_TCP;
	if (operation_is_settled(operation)) {
		operation_end(operation);
	} else if (item != NULL) {
		counters_of(operation)->local_hits++;
		read_finish(operation, &(struct answer){.value = item->value, .flags = item->flags},
			    MEMLANE_FROM_LOCAL);
	} else if (operation->request.server != NULL) {
		reading->server = transport_server(&client->transport,
						   endpoint_of(operation->request.server));
		send_get(operation);
	} else {
		reading->route = route_from(client->home, operation->key.text);
		read_elsewhere(operation);
	}
}
