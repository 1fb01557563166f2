// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/write_plan.h"

#include "libmemlane/abi.h"
#include "libmemlane/policy/delivery.h"

// ---- One server pool ----

static struct command command_of_request(const struct operation *operation,
					 const struct server_pool *server_pool) {
	static const enum command_kind kinds[MEMLANE_FLUSH_PREFIX + 1] = {
		[MEMLANE_SET] = COMMAND_SET,
		[MEMLANE_ADD] = COMMAND_ADD,
		[MEMLANE_DELETE] = COMMAND_DELETE,
		[MEMLANE_FLUSH] = COMMAND_FLUSH,
		[MEMLANE_CAS] = COMMAND_CAS,
		[MEMLANE_REPLACE] = COMMAND_REPLACE,
		[MEMLANE_APPEND] = COMMAND_APPEND,
		[MEMLANE_PREPEND] = COMMAND_PREPEND,
		[MEMLANE_INCR] = COMMAND_INCR,
		[MEMLANE_DECR] = COMMAND_DECR,
		[MEMLANE_TOUCH] = COMMAND_TOUCH,
		[MEMLANE_GAT] = COMMAND_GAT,
		[MEMLANE_META] = COMMAND_META,
		[MEMLANE_FILL] = COMMAND_FILL,
		[MEMLANE_RELEASE] = COMMAND_RELEASE,
		[MEMLANE_FLUSH_ALL] = COMMAND_FLUSH,
		[MEMLANE_FLUSH_PREFIX] = COMMAND_FLUSH_PREFIX,
	};
	const struct memlane_request *request = &operation->request;
	struct command command = {
		.kind = kinds[request->verb],
		.key = operation->key.text,
		.value = {request->value, request->value_length},
		.meta = span_of(request->meta != NULL ? request->meta : ""),
		.delta = request->delta,
		.token = request->cas,
		.ttl_s = request->verb != MEMLANE_FLUSH ? request->ttl_s : 0,
		.holdoff_s = request->holdoff_s,
		.is_exptime = request->options & MEMLANE_EXPTIME,
		.as_stored = request->options & MEMLANE_AS_STORED,
	};
	if (!command.is_exptime || command.ttl_s <= INT32_MAX)
		command.ttl_s = server_pool_limit_ttl(server_pool, command.ttl_s);
	if (command.kind >= COMMAND_SET) {
		command.flags = request->flags;
		command.with_cas = request->options & MEMLANE_WITH_CAS;
	}
	if (command.kind >= COMMAND_SET || command.kind == COMMAND_DELETE)
		command.version = request->version;
	return command;
}

// For a server that must only lose its value. A delete keeps its hold-off or tombstone, unless it
// now stands for a later write, which a higher version must not refuse.
static struct command delete_command(const struct operation *operation,
				     const struct server_pool *server_pool) {
	return operation->request.verb == MEMLANE_DELETE && !operation->writing.then_queues
		       ? command_of_request(operation, server_pool)
		       : (struct command){.kind = COMMAND_DELETE, .key = operation->key.text};
}

// In a cold cluster, keeps out copies from the warm one. A versioned delete does that with its
// tombstone, whose TTL may end up to a second early.
static void hold_off_copies(struct command *command) {
	command->holdoff_s = MAX(command->holdoff_s, COLD_HOLDOFF_S);
	if (command->kind == COMMAND_DELETE && command->ttl_s != 0)
		command->ttl_s = MAX(command->ttl_s, COLD_HOLDOFF_S + 1);
}

// NULL if the command goes straight to its server. twemproxy closes the connection on anything that
// needs a meta command, and on a negative exptime.
static const struct endpoint *router_for(const struct operation *operation,
					 const struct server_pool *server_pool,
					 const struct command *command, bool is_cold) {
	if (server_pool->router == NULL || command->with_cas || command->ttl_s > INT32_MAX ||
	    key_needs_base64(command->key))
		return NULL;
	struct memlane_request request = operation->request;
	if (command->kind == COMMAND_DELETE)
		request.verb = MEMLANE_DELETE;
	return server_pool_write_router(server_pool, &request, is_cold);
}

static enum memlane_source source_of(const struct memlane_client *client,
				     const struct server_pool *server_pool) {
	if (server_pool->kind == SERVER_POOL_GUTTER)
		return MEMLANE_FROM_GUTTER;
	return server_pool_serves(server_pool, client->home) ? MEMLANE_FROM_POOL
							     : MEMLANE_FROM_FALLBACK;
}

// Two clusters may share servers, as before and after a change of placement.
static bool serves_key(struct operation *operation, const struct endpoint *endpoint) {
	const struct server_pool *deciding =
		client_deciding_server_pool(operation->client, operation->key.text);
	for (size_t copy = 0; deciding != NULL && copy < server_pool_copies(deciding); copy++)
		if (server_pool_owner(deciding, copy, &operation->key) == endpoint)
			return true;
	return false;
}

static void deliver_to_copy(struct operation *operation, const struct server_pool *server_pool,
			    size_t copy, struct command command, enum delivery_role role) {
	const struct memlane_client *client = operation->client;
	bool is_cold = client_mode(client, server_pool->cluster) == MEMLANE_COLD;
	if (is_cold)
		hold_off_copies(&command);
	const struct endpoint *owner = server_pool_owner(server_pool, copy, &operation->key);
	bool is_drained = server_pool->kind == SERVER_POOL_DATA &&
			  client_mode(client, server_pool->cluster) == MEMLANE_DRAINED;
	if (is_drained && serves_key(operation, owner))
		return;
	delivery_start(operation,
		       (struct delivery){command, .owner = client_server(client, owner),
					 .role = role, .source = source_of(client, server_pool),
					 .is_for_drained = is_drained},
		       router_for(operation, server_pool, &command, is_cold));
}

static void delete_in(struct operation *operation, const struct server_pool *server_pool,
		      enum delivery_role role) {
	for (size_t copy = 0; copy < server_pool_copies(server_pool); copy++)
		deliver_to_copy(operation, server_pool, copy,
				delete_command(operation, server_pool), role);
}

// Sends the request to every replica. `role` is that of all but the one which decides.
static void deliver_to_replicas(struct operation *operation, const struct server_pool *server_pool,
				enum delivery_role role) {
	const struct memlane_request *request = &operation->request;
	struct command command = command_of_request(operation, server_pool);
	size_t outstanding = operation->writing.outstanding;
	bool decides = server_pool == client_deciding_server_pool(operation->client, command.key);
	for (size_t copy = 0; copy < server_pool_copies(server_pool); copy++) {
		deliver_to_copy(operation, server_pool, copy, command,
				decides && copy == 0 ? DELIVERY_DECIDES : role);
		if (command.kind == COMMAND_GAT)
			command.kind = COMMAND_TOUCH;
	}
	// Versions put concurrent sets in the same order everywhere.
	if (request->verb == MEMLANE_SET && request->version == 0 && decides &&
	    operation->writing.outstanding > outstanding + 1)
		operation->writing.replicated = server_pool;
}

// ---- Wherever else the key may be ----

static bool gutter_may_have_key(struct operation *operation, const struct server_pool *gutter) {
	const struct memlane_client *client = operation->client;
	if (client->transport.settings.gutter_deletes == GUTTER_DELETES_ALWAYS)
		return true;
	const struct server *owner =
		client_server(client, server_pool_owner(gutter, 0, &operation->key));
	return owner->substitute_until_ms > client->transport.now_ms;
}

static void delete_at_former_owners(struct operation *operation) {
	const struct memlane_client *client = operation->client;
	const struct endpoint *owners[FORMER_OWNER_LIMIT];
	size_t count = config_former_owners(client->config, client->home, &operation->key, owners,
					    ARRAY_LENGTH(owners));
	for (size_t i = 0; i < count; i++)
		delivery_start(
			operation,
			(struct delivery){{.kind = COMMAND_DELETE, .key = operation->key.text},
					  .owner = client_server(client, owners[i]),
					  .role = DELIVERY_FOLLOWS},
			NULL);
}

// A server whose connection broke under this write is probably down, though we have yet to find
// that.
static struct server *next_copy_to_serve(struct operation *operation, struct route *route) {
	struct server *server;
	do
		server = route_next_copy(operation->client, route, &operation->key);
	while (server != NULL && delivery_was_missed(operation, server));
	return server;
}

// With `serves`, sends the request to the server pool that our reads would use now. Deletes the key
// in all others on the route.
static void deliver_along_route(struct operation *operation, bool serves) {
	struct memlane_client *client = operation->client;
	struct span key = operation->key.text;
	struct route route = route_from(client->home, key);
	bool diverted = false;
	do {
		bool is_open = serves && route_is_open(client, &route, key);
		struct server *server = is_open ? next_copy_to_serve(operation, &route) : NULL;
		diverted |= is_open && server == NULL;
		serves &= server == NULL;
		if (server != NULL && operation->request.verb == MEMLANE_SET)
			route_note_substitute(client, &route, server);
		if (server != NULL)
			deliver_to_replicas(operation, route.server_pool, DELIVERY_COUNTS);
		else if (route.server_pool->kind == SERVER_POOL_DATA || diverted ||
			 gutter_may_have_key(operation, route.server_pool))
			delete_in(operation, route.server_pool, DELIVERY_FOLLOWS);
	} while (route_advance(&route, key));
}

static void deliver_elsewhere(struct operation *operation, bool serves) {
	deliver_along_route(operation, serves);
	// Without this delete, the old value would be copied back once the hold-off is over.
	const struct server_pool *warm_server_pool =
		client_warm_server_pool(operation->client, operation->key.text);
	if (warm_server_pool != NULL)
		delete_in(operation, warm_server_pool, DELIVERY_FOLLOWS);
	delete_at_former_owners(operation);
}

// A drained cluster's value must not outlive the one that is served. It is deleted and not touched,
// because a touch could arrive after the copy of a later value, which has a TTL of its own.
static void delete_in_drained(struct operation *operation) {
	struct span key = operation->key.text;
	struct route route = route_from(operation->client->home, key);
	while (route_find_drained(operation->client, &route, key)) {
		delete_in(operation, route.server_pool, DELIVERY_FOLLOWS);
		if (!route_advance(&route, key))
			break;
	}
}

// ---- The first deliveries of each verb ----

// A drained cluster takes no values, but it gets a delete, or it would serve the old value when it
// returns.
static void deliver_to_cluster(struct operation *operation, const struct cluster *cluster) {
	const struct server_pool *server_pool = cluster_server_pool(cluster, operation->key.text);
	if (client_mode(operation->client, server_pool->cluster) == MEMLANE_DRAINED)
		delete_in(operation, server_pool, DELIVERY_COUNTS);
	else
		deliver_to_replicas(operation, server_pool, DELIVERY_COUNTS);
}

static void begin_set_or_delete(struct operation *operation) {
	struct memlane_client *client = operation->client;
	const struct memlane_config *config = client->config;
	deliver_to_cluster(operation, client->home);
	for (size_t i = 0;
	     (operation->request.options & MEMLANE_WHOLE_REGION) && i < config->cluster_count; i++)
		if (names_equal(config->clusters[i].region, client->home->region))
			deliver_to_cluster(operation, &config->clusters[i]);
}

// If such a request failed over, two clients could each succeed in a different place.
static void begin_without_failover(struct operation *operation) {
	enum memlane_verb verb = operation->request.verb;
	const struct server_pool *deciding =
		client_deciding_server_pool(operation->client, operation->key.text);
	if (deciding == NULL)
		write_note_status(operation, MEMLANE_UNAVAILABLE);
	else if (verb == MEMLANE_ADD)
		deliver_to_replicas(operation, deciding, DELIVERY_COUNTS);
	else if (verb == MEMLANE_TOUCH || verb == MEMLANE_GAT)
		deliver_to_replicas(operation, deciding, DELIVERY_FOLLOWS);
	else
		deliver_to_copy(operation, deciding, 0, command_of_request(operation, deciding),
				DELIVERY_DECIDES);
}

static void deliver_to_server(struct operation *operation, const struct endpoint *endpoint,
			      struct command command) {
	delivery_start(operation,
		       (struct delivery){command,
					 .owner = client_server(operation->client, endpoint),
					 .role = DELIVERY_DECIDES, .source = MEMLANE_FROM_POOL},
		       NULL);
}

// The lease's server is looked for on the route, to learn whether it is a gutter's.
static void begin_with_lease(struct operation *operation) {
	const struct endpoint *granter = endpoint_of(operation->request.lease_server);
	struct route route = route_from(operation->client->home, operation->key.text);
	do {
		for (size_t copy = 0; copy < server_pool_copies(route.server_pool); copy++) {
			if (server_pool_owner(route.server_pool, copy, &operation->key) != granter)
				continue;
			route_note_substitute(operation->client, &route,
					      client_server(operation->client, granter));
			return deliver_to_server(operation, granter,
						 command_of_request(operation, route.server_pool));
		}
	} while (route_advance(&route, operation->key.text));
	write_note_status(operation, MEMLANE_REFUSED);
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
		deliver_to_server(operation,
				  request->server ? endpoint_of(request->server)
						  : server_pool_owner(markers, 0, &marker),
				  command);
}

static void begin_for_named_server(struct operation *operation) {
	const struct endpoint *endpoint = endpoint_of(operation->request.server);
	struct command command = command_of_request(operation, NULL);
	if (client_mode(operation->client, endpoint->cluster) == MEMLANE_COLD)
		hold_off_copies(&command);
	// An add replaces nothing, so one that is lost leaves no old value.
	named_server(operation)->has_unqueued_writes |= command.kind != COMMAND_ADD;
	deliver_to_server(operation, endpoint, command);
}

static bool client_may_read(const struct memlane_client *client,
			    const struct server_pool *server_pool) {
	const struct cluster *cluster = client->home;
	if (server_pool->kind == SERVER_POOL_MARKERS)
		return false;
	if (client_mode(client, cluster) == MEMLANE_COLD &&
	    server_pool_serves(server_pool, cluster->warm))
		return true;
	for (size_t steps = 0; cluster != NULL && steps < client->config->cluster_count; steps++) {
		if (server_pool_serves(server_pool, cluster))
			return true;
		cluster = cluster->fallback;
	}
	return false;
}

static void begin_flush_all(struct operation *operation) {
	const struct memlane_config *config = operation->client->config;
	for (size_t i = 0; i < config->server_pool_count; i++) {
		const struct server_pool *server_pool = config->server_pools[i];
		if (!client_may_read(operation->client, server_pool))
			continue;
		for (const struct ring *ring = server_pool->replicas;
		     ring < server_pool->replicas + server_pool->replica_count; ring++)
			for (size_t member = 0; member < ring->member_count; member++)
				deliver_to_server(operation, ring->members[member].endpoint,
						  command_of_request(operation, NULL));
	}
}

void write_plan_begin(struct operation *operation) {
	enum memlane_verb verb = operation->request.verb;
	if (operation->request.options & MEMLANE_WITH_CAS)
		operation->result.cas = MEMLANE_NO_CAS;
	if (verb == MEMLANE_MARK || verb == MEMLANE_UNMARK)
		begin_marker(operation);
	else if (operation->request.server != NULL)
		begin_for_named_server(operation);
	else if (verb == MEMLANE_SET || verb == MEMLANE_DELETE)
		begin_set_or_delete(operation);
	else if (verb == MEMLANE_FILL || verb == MEMLANE_RELEASE)
		begin_with_lease(operation);
	else if (verb == MEMLANE_FLUSH_ALL)
		begin_flush_all(operation);
	else
		begin_without_failover(operation);
}

// ---- After the answers ----

// Two sets of one key can reach two replicas in opposite orders. Each writer reads all replicas
// once it has written all, so at least one of the two finds the other's value. That one deletes
// every copy but the first replica's, which the reads then turn to.
static void compare_replicas(struct operation *operation) {
	struct writing *writing = &operation->writing;
	bool reads = writing->replicated != NULL;
	if (!reads && !writing->replicas_differ)
		return;
	counters_of(operation)->replica_repairs += !reads;
	writing->replicated = NULL;
	writing->replicas_differ = false;
	for (struct delivery *next = writing->deliveries; next != NULL; next = next->next) {
		if (next->has_stored && reads)
			delivery_read_back(next);
		else if (next->has_stored && next->role != DELIVERY_DECIDES)
			delivery_undo(next, 0);
	}
}

// NULL if there is none, or it has been undone.
static struct delivery *deciding_delivery(const struct operation *operation) {
	struct delivery *next = operation->writing.deliveries;
	while (next != NULL && next->role != DELIVERY_DECIDES)
		next = next->next;
	return next;
}

// A fill goes to one replica only, so the others may lack the key and store an add that the first
// refused or missed. Their copies would then differ, so those are deleted.
static void continue_add(struct operation *operation) {
	const struct delivery *first = deciding_delivery(operation);
	if (operation->writing.status != MEMLANE_REFUSED && first != NULL && first->has_stored) {
		deliver_elsewhere(operation, false);
		return;
	}
	for (struct delivery *next = operation->writing.deliveries; next != NULL; next = next->next)
		if (next->has_stored)
			delivery_undo(next, 0);
}

// The other replicas' copies would keep the TTL that `mg T` has changed.
static void continue_meta_get(struct operation *operation) {
	const struct server_pool *deciding =
		client_deciding_server_pool(operation->client, operation->key.text);
	if (deciding == NULL || strstr(operation->request.meta, " T") == NULL)
		return;
	delete_in(operation, deciding, DELIVERY_FOLLOWS);
	delete_in_drained(operation);
}

// `md` cannot carry the hold-off that keeps copies out of a cold cluster, so a delete follows it.
// That is not needed where it has left a stale value, an empty one or a tombstone.
static void continue_meta_delete(struct operation *operation) {
	const char *meta = operation->request.meta;
	struct delivery *first = deciding_delivery(operation);
	enum memlane_status status = operation->writing.status;
	if (first == NULL || first->command.holdoff_s == 0 || strstr(meta, " V") != NULL)
		return;
	if (status == MEMLANE_MISS ||
	    (status == MEMLANE_OK && strstr(meta, " I") == NULL && strstr(meta, " x") == NULL))
		delivery_undo(first, first->command.holdoff_s);
}

// A touch into the past is a delete. After any other, or a fill, a former owner's value would still
// come back with the key.
static void continue_touch_or_fill(struct operation *operation) {
	const struct memlane_request *request = &operation->request;
	if (request->verb != MEMLANE_FILL && (request->options & MEMLANE_EXPTIME) &&
	    request->ttl_s > INT32_MAX) {
		deliver_elsewhere(operation, false);
		return;
	}
	if (request->verb != MEMLANE_FILL ||
	    client_mirror_server(operation->client, &operation->key) != NULL)
		delete_in_drained(operation);
	delete_at_former_owners(operation);
}

void write_plan_continue(struct operation *operation) {
	enum memlane_verb verb = operation->request.verb;
	if (operation->request.server != NULL)
		return;
	if (verb == MEMLANE_SET || verb == MEMLANE_DELETE)
		deliver_elsewhere(operation, true);
	if (operation->writing.outstanding > 0)
		return;
	if (verb == MEMLANE_META && operation->request.meta[1] == 'd')
		continue_meta_delete(operation);
	if (verb == MEMLANE_SET)
		compare_replicas(operation);
	else if (verb == MEMLANE_ADD)
		continue_add(operation);
	else if (verb != MEMLANE_DELETE && write_leaves_old_value(operation))
		deliver_elsewhere(operation, false);
	else if (verb == MEMLANE_TOUCH || verb == MEMLANE_GAT || verb == MEMLANE_FILL)
		continue_touch_or_fill(operation);
	else if (verb == MEMLANE_META)
		continue_meta_get(operation);
}

// If every cluster is drained, a set turns into deletes alone, which must not count as stored.
static enum memlane_status end_set(struct operation *operation, enum memlane_status status) {
	const struct delivery *stored = operation->writing.deliveries;
	while (stored != NULL && !stored->has_stored)
		stored = stored->next;
	if (status == MEMLANE_QUEUED && stored != NULL && !operation_has_result(operation))
		operation->result.source = stored->source;
	return stored == NULL && (status == MEMLANE_OK || status == MEMLANE_MISS)
		       ? MEMLANE_UNAVAILABLE
		       : status;
}

enum memlane_status write_plan_end(struct operation *operation) {
	enum memlane_status status = operation->writing.status;
	if (operation->request.verb == MEMLANE_SET)
		return end_set(operation, status);
	if (operation->request.verb != MEMLANE_FILL)
		return status;
	counters_of(operation)->fills += status == MEMLANE_OK;
	counters_of(operation)->fills_refused += status != MEMLANE_OK;
	// To memcached a fill is a `cas`, which finds nothing once the lease has been deleted.
	return status == MEMLANE_MISS ? MEMLANE_REFUSED : status;
}

void write_plan_queue_deletes(struct operation *operation) {
	operation->writing.only_queues = true;
	if (operation->request.options & MEMLANE_WHOLE_REGION)
		begin_set_or_delete(operation);
	deliver_elsewhere(operation, false);
}

static bool goes_to_first_replica_alone(const struct memlane_request *request) {
	return (request->verb >= MEMLANE_CAS && request->verb <= MEMLANE_DECR) ||
	       request->verb == MEMLANE_META;
}

static bool has_one_place(const struct operation *operation) {
	const struct memlane_request *request = &operation->request;
	const struct cluster *home = operation->client->home;
	const struct server_pool *server_pool = cluster_server_pool(home, operation->key.text);
	return operation->key.text.length > 0 && request->verb != MEMLANE_MARK &&
	       request->verb != MEMLANE_UNMARK && !(request->options & MEMLANE_WHOLE_REGION) &&
	       home->fallback == NULL && client_mode(operation->client, home) == MEMLANE_SERVING &&
	       server_pool->replica_count == 1 && server_pool->router == NULL &&
	       cluster_gutter(home, server_pool) == NULL;
}

// In both cases the two share one connection, and send anywhere else only deletes.
bool write_plan_keeps_order(const struct operation *first, const struct operation *second) {
	return (goes_to_first_replica_alone(&first->request) &&
		goes_to_first_replica_alone(&second->request)) ||
	       (has_one_place(first) && has_one_place(second));
}
