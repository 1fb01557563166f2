// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/late.h"

// A write may wait for a replica, a router or an earlier write of its key. Its key's own server is
// charged for all of these, since that is known before it begins and does not change.
static struct server *charged_server(struct operation *write) {
	struct memlane_client *client = write->client;
	if (write->request.server != NULL)
		return transport_server(&client->transport, endpoint_of(write->request.server));
	return client_home_server(client, &write->key);
}

static size_t held_bytes(const struct operation *write) {
	return sizeof(*write) + write->request.key_length + write->request.value_length;
}

void late_add(struct operation *write) {
	if (!write->live || write->is_late)
		return;
	struct transport *transport = &write->client->transport;
	struct server *server = charged_server(write);
	if (server->late_bytes <= transport->settings.late_bytes)
		server->within_late_limit_ms = transport->attended_ms;
	server->late_bytes += held_bytes(write);
	transport->counters.late_bytes += held_bytes(write);
	write->is_late = true;
}

void late_remove(struct operation *operation) {
	if (!operation->is_late)
		return;
	charged_server(operation)->late_bytes -= held_bytes(operation);
	operation->client->transport.counters.late_bytes -= held_bytes(operation);
}

// A sound server works off a burst within the time that it may stay silent, if it is being fed.
bool late_admits(struct operation *write) {
	const struct transport *transport = &write->client->transport;
	const struct client_settings *settings = &transport->settings;
	// The usual case, which spares placing the key.
	if (transport->counters.late_bytes <= settings->late_bytes)
		return true;
	const struct server *server = charged_server(write);
	return server->late_bytes <= settings->late_bytes ||
	       transport->attended_ms < server->within_late_limit_ms + settings->tcp_timeout_ms;
}

// The counters tell of it even if nobody reads the result.
void late_refuse(struct operation *write) {
	struct client_counters *counters = &write->client->transport.counters;
	enum memlane_verb verb = write->request.verb;
	counters->late_refusals++;
	bool is_dropped_delete = verb == MEMLANE_SET || verb == MEMLANE_DELETE;
	counters->deletes_dropped += is_dropped_delete;
	charged_server(write)->has_unqueued_writes |= is_dropped_delete;
	local_note_write(&write->client->local, &write->entry);
	struct answer answer = {
		.status = MEMLANE_UNAVAILABLE,
		.message = SPAN("its keys' writes, to it or to other servers, are past late-limit"),
	};
	operation_blame(write, charged_server(write), &answer);
	operation_finish(write, answer.status);
}
