// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Look-aside, from the miss on.
//
// The lease is asked for over TCP, since one granted in a lost datagram would keep everybody
// waiting. It comes before the look at the marker and before the loader: a write that either of
// those misses ends in a delete, which voids the lease.

#include "libmemlane/policy/batch.h"
#include "libmemlane/policy/read.h"

#include <stdlib.h>

#define REREAD_LIMIT 2

static void release_done(struct command *command, UNUSED const struct answer *answer) {
	operation_end(reader_of(command));
}

// So that others need not wait for a fill that will not come.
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

// A value that the server cannot take, such as one that is too large, leaves the lease with us.
static void fill_done(struct command *command, const struct answer *answer) {
	struct operation *operation = reader_of(command);
	counters_of(operation)->fills += answer->status == MEMLANE_OK;
	counters_of(operation)->fills_refused += answer->status != MEMLANE_OK;
	if (answer->status == MEMLANE_SERVER_ERROR || answer->status == MEMLANE_UNSUPPORTED)
		end_unfilled(operation);
	else
		operation_end(operation);
}

// The load's answer is in reading.command.
static void use_load(struct operation *operation) {
	struct reading *reading = &operation->reading;
	struct command fill = reading->command;
	struct answer loaded = {.value = fill.value,
				.flags = fill.flags,
				.version = fill.version,
				.ttl_s = fill.ttl_s};
	if (reading->load_status == MEMLANE_OK)
		read_settle(operation, &loaded, MEMLANE_FROM_LOADER);
	operation_settle(operation, reading->load_status);
	if (reading->load_status != MEMLANE_OK || reading->token == 0) {
		end_unfilled(operation);
		return;
	}
	fill.ttl_s = pool_bound_ttl(reading->route.pool, fill.ttl_s);
	route_note_borrowed(operation->client, &reading->route, reading->server);
	read_send(operation, reading->server, fill);
}

static void answer_load(struct memlane_load *load, enum memlane_status status, struct span value) {
	struct operation *operation = CONTAINER_OF(load, struct operation, reading.load);
	struct reading *reading = &operation->reading;
	if (!reading->load_is_out)
		return;
	reading->load_is_out = false;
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
	bool is_sound = value != NULL || value_length == 0;
	answer_load(load, is_sound ? MEMLANE_OK : MEMLANE_CALLBACK_FAILED,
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
	if (operation_is_settled(operation)) {
		end_unfilled(operation);
		return;
	}
	// What went wrong with the cache no longer explains the result.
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
	operation->reading.load_is_out = true;
	batch_queue_load(operation);
}

// Only a clear miss shows that there is no marker.
static void marker_done(struct command *command, const struct answer *answer) {
	queue_load(reader_of(command), answer->status != MEMLANE_MISS);
}

static void load(struct operation *operation) {
	const struct pool *markers = operation->client->home->markers;
	if (markers == NULL) {
		queue_load(operation, false);
		return;
	}
	struct placed_key marker = {.text = operation_marker(operation)};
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

void fetch_without_cache(struct operation *operation, enum memlane_status status) {
	if (operation->client->transport.settings.load_when_down)
		load(operation);
	else
		operation_finish(operation, status);
}

// lease-get tells neither version nor TTL.
static void take_late_hit(struct operation *operation, const struct answer *answer) {
	if (!read_wants_details(operation))
		read_finish(operation, answer,
			    route_source(operation->client, &operation->reading.route));
	else if (operation->reading.rereads++ < REREAD_LIMIT)
		read_again(operation);
	else
		load(operation);
}

// The holder may have died, so the wait has an end, after which we load for ourselves.
static void wait_for_holder(struct operation *operation, const struct answer *answer) {
	const struct transport *transport = &operation->client->transport;
	struct reading *reading = &operation->reading;
	if (answer->has_stale && (operation->request.options & MEMLANE_ALLOW_STALE) &&
	    operation->request.version == 0) {
		counters_of(operation)->stale_values++;
		read_finish(operation, answer, route_source(operation->client, &reading->route));
		return;
	}
	if (reading->wait_until_ms == 0) {
		reading->wait_until_ms = transport->now_ms + transport->settings.lease_wait_ms;
		counters_of(operation)->lease_waits++;
	}
	if (transport->now_ms >= reading->wait_until_ms) {
		load(operation);
		return;
	}
	batch_park(operation);
	operation_sleep(operation, transport->settings.lease_retry_ms, fetch_missed);
}

static void lease_done(struct command *command, const struct answer *answer) {
	struct operation *operation = reader_of(command);
	operation->reading.token = answer->status == MEMLANE_MISS ? answer->token : 0;
	operation_blame(operation, operation->reading.server, answer);
	if (operation_is_settled(operation))
		end_unfilled(operation);
	else if (answer->status == MEMLANE_OK)
		take_late_hit(operation, answer);
	else if (answer->status == MEMLANE_UNAVAILABLE)
		read_elsewhere(operation);
	else if (answer->status != MEMLANE_MISS)
		fetch_without_cache(operation, answer->status);
	else if (answer->token != 0)
		load(operation);
	else
		wait_for_holder(operation, answer);
}

void fetch_missed(struct operation *operation) {
	struct server *server = operation->reading.server;
	if (operation_is_settled(operation))
		operation_end(operation);
	else if (operation->request.server == NULL && !server_is_readable(server))
		read_elsewhere(operation);
	else
		read_send(operation, server,
			  (struct command){.kind = COMMAND_LEASE, .done = lease_done});
}

static void outdated_deleted(struct command *command, UNUSED const struct answer *answer) {
	fetch_missed(reader_of(command));
}

// A value is in the way of a lease.
void fetch_outdated(struct operation *operation) {
	struct reading *reading = &operation->reading;
	if (reading->deleted_outdated) {
		load(operation);
		return;
	}
	reading->deleted_outdated = true;
	read_send(operation, reading->server,
		  (struct command){.kind = COMMAND_DELETE, .done = outdated_deleted});
}
