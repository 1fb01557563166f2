// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/read.h"

#include "libmemlane/abi.h"

#include <stdlib.h>

// A value from the warm cluster may predate a delete. It must reach the cold server while that
// delete's hold-off still runs, so an older copy is dropped.
#define COPY_AGE_LIMIT_MS (COLD_HOLDOFF_S * 1000 / 2)

// How often a fetch starts again because a value arrived between its get and its lease.
#define REREAD_LIMIT 2

// A lease whose holder finds no row stays open this long, with no fill to wait for.
#define VAIN_WAIT_MEMORY_MS 10000

// The steps to which later ones go back.
static operation_step read_again, read_elsewhere, fetch_missed, fetch_outdated;
static command_done get_done;

static struct operation *operation_of(struct command *command) {
	return CONTAINER_OF(command, struct operation, reading.command);
}

static bool read_wants_details(const struct operation *operation) {
	return (operation->request.options & MEMLANE_WITH_DETAILS) ||
	       operation->request.version != 0;
}

// True if the request has any of these bits of enum memlane_option.
static bool has_option(const struct operation *operation, unsigned options) {
	return operation->request.options & options;
}

static bool takes_lease(const struct operation *operation) {
	return operation->request.verb != MEMLANE_GET;
}

// Sends `command`, for the operation's key unless it names another.
static void read_send(struct operation *operation, struct server *server, struct command command) {
	operation->reading.command = command;
	if (command.key.length == 0)
		operation->reading.command.key = operation->key.text;
	operation->reading.command.is_direct = operation->request.server != NULL;
	operation->reading.sent_to = server;
	server_submit(server, &operation->reading.command);
}

// `server_pool` is NULL for a request that names its server.
static bool read_may_use_udp(const struct operation *operation,
			     const struct server_pool *server_pool) {
	if (operation->reading.over_tcp ||
	    (has_option(operation, MEMLANE_ANY_KEY) && key_needs_base64(operation->key.text)))
		return false;
	return server_pool != NULL
		       ? !server_pool->tcp_only && !server_pool_is_behind_router(server_pool)
		       : !operation->request.server->is_router;
}

// Each server numbers its values for itself, so another's CAS could match the wrong value.
static bool gives_usable_cas(struct operation *operation) {
	if (operation->request.server != NULL)
		return true;
	const struct server_pool *deciding =
		client_deciding_server_pool(operation->client, operation->key.text);
	return deciding != NULL && server_pool_owner(deciding, 0, &operation->key) ==
					   operation->reading.server->endpoint;
}

// Sets the result to the value in operation->value, which `answer` describes.
static void set_value_result(struct operation *operation, const struct answer *answer,
			     enum memlane_source source) {
	if (operation_has_result(operation))
		return;
	operation_note_value(operation, answer, source);
	if (has_option(operation, MEMLANE_WITH_CAS))
		operation->result.cas = source != MEMLANE_FROM_LOADER && gives_usable_cas(operation)
						? answer->cas
						: MEMLANE_NO_CAS;
	operation_set_result(operation, MEMLANE_OK);
}

// Copies the value, makes it the result, and ends the operation.
static void read_finish(struct operation *operation, const struct answer *answer,
			enum memlane_source source) {
	// Even if the value does not fit, since the server will not say W again.
	operation->result.won_lease = answer->won_lease;
	if (operation_admit_value(operation, answer->value) &&
	    operation_keep_value(operation, answer->value))
		set_value_result(operation, answer, source);
	else
		operation_set_result(operation, MEMLANE_NO_MEMORY);
	operation_end(operation);
}

// The value that a fill or an add carries, in the form of a server's answer.
static struct answer answer_from(const struct command *store) {
	return (struct answer){.value = store->value,
			       .flags = store->flags,
			       .version = store->version,
			       .ttl_s = store->ttl_s};
}

// ---- A fetch after its miss ----

static void release_done(struct command *command, UNUSED const struct answer *answer) {
	operation_end(operation_of(command));
}

// Gives the lease back, if we hold one, so that other clients do not wait for a fill that will not
// come.
static void end_unfilled(struct operation *operation) {
	struct reading *reading = &operation->reading;
	if (reading->token == 0)
		operation_end(operation);
	else
		read_send(operation, reading->server,
			  (struct command){.kind = COMMAND_RELEASE,
					   .token = reading->token,
					   .done = release_done});
}

// If the server could not take the value, for example as too large, we still hold the lease.
static void fill_done(struct command *command, const struct answer *answer) {
	struct operation *operation = operation_of(command);
	counters_of(operation)->fills += answer->status == MEMLANE_OK;
	counters_of(operation)->fills_refused += answer->status != MEMLANE_OK;
	if (answer->status == MEMLANE_SERVER_ERROR || answer->status == MEMLANE_UNSUPPORTED)
		end_unfilled(operation);
	else
		operation_end(operation);
}

// The step after the loader's answer. answer_load() has left the fill in reading.command.
static void use_load(struct operation *operation) {
	struct reading *reading = &operation->reading;
	struct command fill = reading->command;
	struct answer loaded = answer_from(&fill);
	if (reading->load_status == MEMLANE_OK)
		set_value_result(operation, &loaded, MEMLANE_FROM_LOADER);
	operation_set_result(operation, reading->load_status);
	if (reading->load_status != MEMLANE_OK || reading->token == 0) {
		end_unfilled(operation);
		return;
	}
	fill.ttl_s = server_pool_limit_ttl(reading->route.server_pool, fill.ttl_s);
	route_note_substitute(operation->client, &reading->route, reading->server);
	read_send(operation, reading->server, fill);
}

// The application calls this at any time, so it only schedules the next step.
static void answer_load(struct memlane_load *load, enum memlane_status status, struct span value) {
	struct operation *operation = CONTAINER_OF(load, struct operation, reading.load);
	struct reading *reading = &operation->reading;
	if (!reading->awaits_loader)
		return;
	reading->awaits_loader = false;
	bool kept = status != MEMLANE_OK || operation_keep_value(operation, value);
	reading->load_status = kept ? status : MEMLANE_NO_MEMORY;
	reading->command = (struct command){.kind = COMMAND_FILL,
					    .value = {operation->value, value.length},
					    .flags = load->flags,
					    .version = load->version,
					    .token = reading->token,
					    .ttl_s = load->ttl_s,
					    .done = fill_done};
	operation_schedule(operation, use_load);
}

void memlane_load_found(struct memlane_load *load, const void *value, size_t value_length) {
	bool is_valid = value != NULL || value_length == 0;
	answer_load(load, is_valid ? MEMLANE_OK : MEMLANE_CALLBACK_FAILED,
		    (struct span){value, value_length});
}

void memlane_load_absent(struct memlane_load *load) {
	answer_load(load, MEMLANE_MISS, SPAN(""));
}

void memlane_load_failed(struct memlane_load *load) {
	answer_load(load, MEMLANE_CALLBACK_FAILED, SPAN(""));
}

static void queue_load(struct operation *operation, bool from_master) {
	const struct memlane_request *request = &operation->request;
	if (operation_has_result(operation)) {
		end_unfilled(operation);
		return;
	}
	// From here on the result is the loader's, so a message about the cache would mislead.
	free(operation->message);
	operation->message = NULL;
	uint32_t default_ttl_s = (uint32_t)operation->client->transport.settings.fill_ttl_s;
	operation->reading.load = (struct memlane_load){
		.key = request->key,
		.key_length = request->key_length,
		.from_master = from_master,
		.context = request->context,
		.flags = request->flags,
		.ttl_s = request->ttl_s != 0 ? request->ttl_s : default_ttl_s,
	};
	operation->reading.awaits_loader = true;
	TAILQ_INSERT_TAIL(&operation->batch->loads, operation, link);
	operation->batch->load_count++;
	operation_stop_delaying_loads(operation);
}

// A remote marker says that the region's database may be behind. Only a miss proves that there is
// none, so after any failure the loader must read the master too. A server that has been down may
// have lost its markers, so its misses prove nothing until those would have expired.
static void marker_done(struct command *command, const struct answer *answer) {
	struct operation *operation = operation_of(command);
	const struct memlane_client *client = operation->client;
	uint64_t returned_ms = operation->reading.sent_to->returned_ms;
	bool may_be_lost =
		returned_ms != 0 &&
		client->transport.now_ms < returned_ms + 1000ULL * client->home->markers->ttl_s;
	queue_load(operation, answer->status != MEMLANE_MISS || may_be_lost);
}

// Looks for the key's remote marker, if the region has any, and then queues the load. The caller of
// a MEMLANE_LEASE loads for itself.
static void load(struct operation *operation) {
	const struct server_pool *markers = operation->client->home->markers;
	if (operation->request.verb == MEMLANE_LEASE) {
		operation->result.cas = operation->reading.token;
		operation_finish(operation, MEMLANE_MISS);
		return;
	}
	if (markers == NULL) {
		queue_load(operation, false);
		return;
	}
	struct hashed_key marker = {.text = operation_marker(operation)};
	struct route route = route_within(markers);
	struct server *server = route_next_copy(operation->client, &route, &marker);
	if (server == NULL || marker.text.length == 0)
		queue_load(operation, true);
	else
		read_send(operation, server,
			  (struct command){.kind = COMMAND_GET,
					   .key = marker.text,
					   .over_udp = read_may_use_udp(operation, markers),
					   .done = marker_done});
}

// No server has said that the key is absent, so nothing may be filled.
static void read_failed(struct operation *operation, enum memlane_status status) {
	if (operation->request.verb == MEMLANE_FETCH &&
	    operation->client->transport.settings.load_when_down)
		load(operation);
	else
		operation_finish(operation, status);
}

// Another client has filled the key since our get. The reply to lease-get has no version, TTL
// or CAS, so a request that needs those must read again.
static void take_lease_hit(struct operation *operation, const struct answer *answer) {
	if (!read_wants_details(operation) && !has_option(operation, MEMLANE_WITH_CAS))
		read_finish(operation, answer,
			    route_source(operation->client, &operation->reading.route));
	else if (operation->reading.rereads++ < REREAD_LIMIT)
		read_again(operation);
	else
		load(operation);
}

static struct vain_wait *vain_wait_of(const struct operation *operation) {
	return &operation->client->vain_waits[operation->entry.hash % VAIN_WAIT_SLOTS];
}

// The holder of a MEMLANE_LEASE may never say that it found no row. Every read of that key would
// then wait for lease-wait-ms until the lease ends, so after one has, the others do not.
static bool wait_is_over(struct operation *operation) {
	uint64_t now_ms = operation->client->transport.now_ms;
	struct vain_wait *vain = vain_wait_of(operation);
	bool is_over = now_ms >= operation->reading.wait_until_ms;
	if (operation->request.verb != MEMLANE_LEASE)
		return is_over;
	if (is_over)
		*vain = (struct vain_wait){operation->entry.hash, now_ms + VAIN_WAIT_MEMORY_MS};
	return vain->hash == operation->entry.hash && now_ms < vain->until_ms;
}

static void forget_vain_wait(const struct operation *operation) {
	if (operation->request.verb == MEMLANE_LEASE &&
	    vain_wait_of(operation)->hash == operation->entry.hash)
		vain_wait_of(operation)->until_ms = 0;
}

// Another client holds the lease. It may have died, so after lease-wait-ms we load for ourselves.
static void wait_for_holder(struct operation *operation, const struct answer *answer) {
	const struct transport *transport = &operation->client->transport;
	struct reading *reading = &operation->reading;
	if (answer->is_stale && answer->value.length > 0 &&
	    (operation->request.options & MEMLANE_ALLOW_STALE) && operation->request.version == 0) {
		counters_of(operation)->stale_values++;
		read_finish(operation, answer, route_source(operation->client, &reading->route));
		return;
	}
	if (reading->wait_until_ms == 0) {
		reading->wait_until_ms = transport->now_ms + transport->settings.lease_wait_ms;
		counters_of(operation)->lease_waits++;
	}
	if (wait_is_over(operation)) {
		load(operation);
		return;
	}
	operation_stop_delaying_loads(operation);
	operation_sleep(operation, transport->settings.lease_retry_ms, fetch_missed);
}

// memcached holds a lease as an empty item. A touch gives that a value's TTL, and nobody could fill
// the key until that had passed.
static bool lease_was_touched(const struct operation *operation, const struct answer *answer) {
	return operation->request.verb == MEMLANE_LEASE && answer->has_value && !answer->is_stale &&
	       (answer->ttl_s == 0 || answer->ttl_s > META_LEASE_S + 1);
}

static void lease_done(struct command *command, const struct answer *answer) {
	struct operation *operation = operation_of(command);
	operation->reading.token =
		answer->status == MEMLANE_MISS && answer->won_lease ? answer->cas : 0;
	operation_note_answer(operation, operation->reading.server, answer);
	if (operation_has_result(operation))
		end_unfilled(operation);
	else if (answer->status == MEMLANE_OK)
		take_lease_hit(operation, answer);
	else if (answer->status == MEMLANE_UNAVAILABLE)
		read_elsewhere(operation);
	else if (answer->status != MEMLANE_MISS)
		read_failed(operation, answer->status);
	else if (operation->reading.token != 0)
		load(operation);
	else if (lease_was_touched(operation, answer))
		fetch_outdated(operation);
	else
		wait_for_holder(operation, answer);
}

// Asks for the lease. That goes over TCP, since a lease granted in a lost datagram would keep
// everybody waiting. It must come before the marker and the loader: a write that those two do not
// see ends in a delete, which voids the lease and so stops our fill.
static void fetch_missed(struct operation *operation) {
	struct server *server = operation->reading.server;
	if (operation_has_result(operation))
		operation_end(operation);
	else if (operation->request.server == NULL && !server_is_readable(server))
		read_elsewhere(operation);
	else
		read_send(operation, server,
			  (struct command){.kind = COMMAND_LEASE, .done = lease_done});
}

static void outdated_deleted(struct command *command, UNUSED const struct answer *answer) {
	fetch_missed(operation_of(command));
}

// The server's value has too low a version, or is a lease that has outlived its time. A lease is
// granted only on a miss, so delete the value first, but only once.
static void fetch_outdated(struct operation *operation) {
	struct reading *reading = &operation->reading;
	if (reading->deleted_outdated) {
		load(operation);
		return;
	}
	reading->deleted_outdated = true;
	read_send(operation, reading->server,
		  (struct command){.kind = COMMAND_DELETE, .done = outdated_deleted});
}

// The server has no value, and there is nowhere else to look.
static void read_missed(struct operation *operation) {
	if (takes_lease(operation))
		fetch_missed(operation);
	else
		operation_finish(operation, MEMLANE_MISS);
}

// ---- Warming a cold cluster ----

// The warm cluster may not have had a delete that the cold one has. That delete's hold-off refuses
// our add, and then the copy must not be used either.
static void add_done(struct command *command, const struct answer *answer) {
	struct operation *operation = operation_of(command);
	counters_of(operation)->warm_copies += answer->status == MEMLANE_OK;
	counters_of(operation)->warm_copies_refused += answer->status != MEMLANE_OK;
	if (answer->status != MEMLANE_OK) {
		read_missed(operation);
		return;
	}
	struct answer copy = answer_from(command);
	copy.cas = answer->cas != 0 ? answer->cas : MEMLANE_NO_CAS;
	if (operation_admit_value(operation, copy.value))
		set_value_result(operation, &copy, MEMLANE_FROM_WARM);
	else
		operation_set_result(operation, MEMLANE_NO_MEMORY);
	operation_end(operation);
}

static void warm_get_done(struct command *command, const struct answer *answer) {
	struct operation *operation = operation_of(command);
	struct reading *reading = &operation->reading;
	bool usable = answer->status == MEMLANE_OK &&
		      answer->version >= operation->request.version &&
		      operation->client->transport.now_ms < reading->asked_ms + COPY_AGE_LIMIT_MS;
	if (!usable || operation_has_result(operation) ||
	    !operation_keep_value(operation, answer->value)) {
		read_missed(operation);
		return;
	}
	read_send(operation, reading->server,
		  (struct command){.kind = COMMAND_ADD,
				   .value = {operation->value, answer->value.length},
				   .flags = answer->flags,
				   .version = answer->version,
				   .ttl_s = answer->ttl_s,
				   .send_by_ms = reading->asked_ms + COPY_AGE_LIMIT_MS,
				   .with_cas = has_option(operation, MEMLANE_WITH_CAS),
				   .needs_holdoff = true,
				   .done = add_done});
}

static void warm_begin(struct operation *operation, const struct server_pool *warm_server_pool) {
	struct route route = route_within(warm_server_pool);
	struct server *server = route_next_copy(operation->client, &route, &operation->key);
	if (server == NULL) {
		read_missed(operation);
		return;
	}
	operation->reading.asked_ms = operation->client->transport.now_ms;
	read_send(operation, server,
		  (struct command){.kind = COMMAND_GET,
				   .details = true,
				   .over_udp = read_may_use_udp(operation, warm_server_pool),
				   .done = warm_get_done});
}

// ---- The get ----

static bool uses_local_cache(const struct operation *operation) {
	return operation->client->local.limit_bytes > 0 && operation->request.server == NULL &&
	       !has_option(operation, MEMLANE_SKIP_LOCAL | MEMLANE_WITH_CAS) &&
	       !read_wants_details(operation);
}

// The in-process copy's age counts from when we asked, which is before the server looked.
static void take_hit(struct operation *operation, const struct answer *answer) {
	struct memlane_client *client = operation->client;
	const struct reading *reading = &operation->reading;
	enum memlane_source source = route_source(client, &reading->route);
	counters_of(operation)->hits++;
	forget_vain_wait(operation);
	if (source == MEMLANE_FROM_POOL && uses_local_cache(operation))
		local_cache_offer(&client->local, &operation->entry, reading->write_stamp,
				  answer->value, answer->flags,
				  reading->asked_ms + client->transport.settings.local_ttl_ms);
	read_finish(operation, answer, source);
}

// Only the first `mg` of a stale value gets the flag W, and if the caller never sees that, nobody
// refreshes the value. Over UDP an `mg` may be asked twice, and memcached is sent one for any get.
static bool udp_may_lose_win(const struct operation *operation) {
	const struct server *server = operation->reading.server;
	const struct dialect *dialect = server->stream.dialect;
	return server->stale_values_until_ms > server->transport->now_ms &&
	       has_option(operation, MEMLANE_AS_STORED) &&
	       (read_wants_details(operation) || dialect == NULL || !dialect->lease_get);
}

static bool get_has_space(const struct command *command) {
	return operation_has_space(CONTAINER_OF(command, struct operation, reading.command));
}

static void send_get(struct operation *operation) {
	struct reading *reading = &operation->reading;
	reading->asked_ms = operation->client->transport.now_ms;
	read_send(operation, reading->server,
		  (struct command){
			  .kind = COMMAND_GET,
			  .details = read_wants_details(operation),
			  .with_cas = has_option(operation, MEMLANE_WITH_CAS),
			  .as_stored = has_option(operation, MEMLANE_AS_STORED) &&
				       !takes_lease(operation),
			  .over_udp = read_may_use_udp(operation, reading->route.server_pool) &&
				      !udp_may_lose_win(operation),
			  .has_space = operation_limits_values(operation) ? get_has_space : NULL,
			  .done = get_done});
}

// After an incr, an append and the like, only the first replica has the value. So a get that has
// missed at another asks that one too. False if there is none to ask.
static bool ask_first_replica(struct operation *operation) {
	struct reading *reading = &operation->reading;
	const struct server_pool *server_pool = reading->route.server_pool;
	if (takes_lease(operation) || server_pool == NULL || server_pool_copies(server_pool) == 1 ||
	    reading->asked_first_replica)
		return false;
	struct server *first = client_server(operation->client,
					     server_pool_owner(server_pool, 0, &operation->key));
	if (first == reading->server || !server_is_readable(first))
		return false;
	reading->server = first;
	reading->asked_first_replica = true;
	send_get(operation);
	return true;
}

// `is_outdated` means that the server has a value, but of a lower version than the request accepts.
static void take_miss(struct operation *operation, bool is_outdated) {
	struct memlane_client *client = operation->client;
	bool at_home = operation->request.server == NULL &&
		       route_source(client, &operation->reading.route) == MEMLANE_FROM_POOL;
	const struct server_pool *warm_server_pool =
		at_home ? client_warm_server_pool(client, operation->key.text) : NULL;
	counters_of(operation)->misses++;
	if (ask_first_replica(operation))
		return;
	if (is_outdated && takes_lease(operation))
		fetch_outdated(operation);
	else if (!is_outdated && warm_server_pool != NULL)
		warm_begin(operation, warm_server_pool);
	else
		read_missed(operation);
}

// One lost datagram does not make a server dead, so the read moves only to another replica. If it
// moved to the gutter, whose values nobody invalidates, every loss could bring an old value.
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
	struct operation *operation = operation_of(command);
	operation_note_answer(operation, operation->reading.server, answer);
	if (answer->is_stale)
		server_note_stale_value(operation->reading.server);
	if (operation_has_result(operation))
		operation_end(operation);
	else if (answer->status == MEMLANE_OK && answer->version >= operation->request.version)
		take_hit(operation, answer);
	else if (answer->status == MEMLANE_OK || answer->status == MEMLANE_MISS)
		take_miss(operation, answer->status == MEMLANE_OK);
	else if (operation->reading.asked_first_replica && answer->status == MEMLANE_UNAVAILABLE)
		read_missed(operation);
	else if (answer->status == MEMLANE_LOST)
		take_loss(operation);
	else if (answer->status == MEMLANE_UNAVAILABLE)
		read_elsewhere(operation);
	else
		read_failed(operation, answer->status);
}

// Asks the same server again, over TCP.
static void read_again(struct operation *operation) {
	operation->reading.over_tcp = true;
	send_get(operation);
}

// A server that was down already has failed no command of this read, but the result should name it.
static void report_owner_down(struct operation *operation) {
	const struct server *owner = client_home_server(operation->client, &operation->key);
	struct answer answer = {MEMLANE_UNAVAILABLE,
				.message = owner->down ? span_of(owner->cause)
						       : SPAN("it has deletes to catch up on")};
	if (operation->message == NULL && !server_is_readable(owner))
		operation_note_answer(operation, owner, &answer);
}

// If the key's own server is back and there is no other, the get waits until that is current.
static bool wait_for_owner(struct operation *operation) {
	struct memlane_client *client = operation->client;
	struct server *owner = client_home_server(client, &operation->key);
	struct route route = route_from(client->home, operation->key.text);
	if (owner->down || !route_is_open(client, &route, operation->key.text))
		return false;
	operation->reading.route = route;
	operation->reading.server = owner;
	send_get(operation);
	return true;
}

// Moves on to the next server of the route.
static void read_elsewhere(struct operation *operation) {
	struct memlane_client *client = operation->client;
	struct reading *reading = &operation->reading;
	bool is_routed = operation->request.server == NULL;
	bool is_first = is_routed && reading->server == NULL;
	reading->server =
		is_routed ? route_next_server(client, &reading->route, &operation->key) : NULL;
	if (is_first && reading->server == NULL && wait_for_owner(operation))
		return;
	if (reading->server == NULL) {
		if (is_routed)
			report_owner_down(operation);
		read_failed(operation, reading->lost ? MEMLANE_LOST : MEMLANE_UNAVAILABLE);
		return;
	}
	enum memlane_source source = route_source(client, &reading->route);
	counters_of(operation)->replica_failovers += reading->route.copies_tried > 1;
	counters_of(operation)->gutter_reads += source == MEMLANE_FROM_GUTTER;
	counters_of(operation)->fallback_reads += source == MEMLANE_FROM_FALLBACK;
	route_note_substitute(client, &reading->route, reading->server);
	send_get(operation);
}

void read_begin(struct operation *operation) {
	struct memlane_client *client = operation->client;
	struct reading *reading = &operation->reading;
	const struct local_item *item = NULL;
	if (uses_local_cache(operation))
		item = local_cache_get(&client->local, &operation->entry, client->transport.now_ms);
	reading->write_stamp = local_cache_stamp(&client->local, &operation->entry);
	reading->over_tcp = operation->request.options & MEMLANE_OVER_TCP;
	if (operation_has_result(operation)) {
		operation_end(operation);
	} else if (item != NULL) {
		counters_of(operation)->local_hits++;
		read_finish(operation, &(struct answer){.value = item->value, .flags = item->flags},
			    MEMLANE_FROM_LOCAL);
	} else if (operation->request.server != NULL) {
		reading->server = named_server(operation);
		send_get(operation);
	} else {
		reading->route = route_from(client->home, operation->key.text);
		reading->route.from_first = has_option(operation, MEMLANE_WITH_CAS);
		read_elsewhere(operation);
	}
}

// A fill or a release is still sent, as others wait for it. Those cannot pile up, because each
// follows an answer on its own connection.
void read_abandon(struct operation *operation) {
	struct command *command = &operation->reading.command;
	if (!operation->live || operation->reading.sent_to == NULL ||
	    command->kind == COMMAND_FILL || command->kind == COMMAND_RELEASE)
		return;
	command->send_by_ms = operation->client->transport.now_ms;
	server_note_abandoned(operation->reading.sent_to);
}
