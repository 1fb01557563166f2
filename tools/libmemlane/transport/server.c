// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/server.h"

#include "common/base/assertions.h"

#include <stdio.h>

#define RECENT_REQUESTS 16 // the bits in server.failures

static void probe_done(struct command *probe, const struct answer *answer) {
	struct server *server = CONTAINER_OF(probe, struct server, probe);
	struct transport *transport = server->transport;
	server->probing = false;
	server->probe_ms = transport->now_ms + transport->settings.probe_interval_ms;
	if (answer->status == MEMLANE_UNAVAILABLE)
		return;
	server->down = false;
	server->failures = 0;
	transport->counters.server_recoveries++;
	server_activate(server);
}

void server_init(struct server *server, struct transport *transport,
		 const struct endpoint *endpoint) {
	server->endpoint = endpoint;
	server->transport = transport;
	server->stream.socket = -1;
	server->stream.input = server->stream.output = byte_queue_growing(SIZE_MAX);
	TAILQ_INIT(&server->stream.unsent);
	TAILQ_INIT(&server->stream.sent);
	TAILQ_INIT(&server->delete_queue.waiting);
	TAILQ_INIT(&server->udp_queue);
	TAILQ_INIT(&server->failing);
}

void server_activate(struct server *server) {
	if (!server->active)
		TAILQ_INSERT_TAIL(&server->transport->active, server, active_link);
	server->active = server->transport->has_work = true;
}

void server_queue_tcp(struct server *server, struct command *command) {
	TAILQ_INSERT_TAIL(&server->stream.unsent, command, link);
	server_activate(server);
}

void server_queue_udp(struct server *server, struct command *command) {
	if (server->udp_queue_length++ == 0)
		TAILQ_INSERT_TAIL(&server->transport->udp_waiting, server, udp_link);
	TAILQ_INSERT_TAIL(&server->udp_queue, command, link);
	server->transport->has_work = true;
}

struct command *server_pop_udp_queue(struct server *server) {
	DEBUG_ASSERT(server->udp_queue_length > 0);
	if (--server->udp_queue_length == 0)
		TAILQ_REMOVE(&server->transport->udp_waiting, server, udp_link);
	return command_pop(&server->udp_queue);
}

void server_take_udp_queue(struct server *server, struct command_list *commands) {
	if (server->udp_queue_length > 0)
		TAILQ_REMOVE(&server->transport->udp_waiting, server, udp_link);
	TAILQ_CONCAT(commands, &server->udp_queue, link);
	server->udp_queue_length = 0;
}

void server_submit(struct server *server, struct command *command) {
	command->retried = command->alone = command->as_meta = false;
	if (server->down) {
		TAILQ_INSERT_TAIL(&server->failing, command, link);
		server_activate(server);
	} else if (command->over_udp && server->transport->now_ms >= server->no_udp_until_ms) {
		server_queue_udp(server, command);
	} else {
		server_queue_tcp(server, command);
	}
}

void server_fail_commands(struct server *server, struct command_list *commands) {
	// A `done` may submit to this server again, so work on a list that cannot grow.
	struct command_list failing = TAILQ_HEAD_INITIALIZER(failing);
	TAILQ_CONCAT(&failing, commands, link);
	struct answer answer = {.status = MEMLANE_UNAVAILABLE, .message = span_of(server->cause)};
	for (struct command *command; (command = command_pop(&failing)) != NULL;)
		command->done(command, &answer);
}

void server_set_down(struct server *server, const char *cause) {
	struct transport *transport = server->transport;
	snprintf(server->cause, sizeof(server->cause), "%s", cause);
	transport->counters.server_failures += !server->down;
	server->down = true;
	server->probe_ms = transport->now_ms + transport->settings.probe_interval_ms;
	server_take_udp_queue(server, &server->failing);
	server_activate(server);
}

void server_note_answer(struct server *server) {
	server->failures = (uint16_t)(server->failures << 1);
}

bool server_note_failure(struct server *server, const char *cause) {
	uint64_t percent = server->transport->settings.error_percent;
	server->failures = (uint16_t)(server->failures << 1 | 1);
	if (server->down)
		return false;
	snprintf(server->cause, sizeof(server->cause), "%s", cause);
	if (percent == 0 ||
	    100 * (uint64_t)__builtin_popcount(server->failures) < percent * RECENT_REQUESTS)
		return false;
	server_set_down(server, cause);
	// The losses may be due to an overloaded network, so probe over TCP without delay.
	server->probe_ms = server->transport->now_ms;
	return true;
}

void server_probe_if_due(struct server *server) {
	DEBUG_ASSERT(server->down);
	if (server->probing || server->transport->now_ms < server->probe_ms)
		return;
	server->probing = true;
	server->probe = (struct command){.kind = COMMAND_PING, .done = probe_done};
	server_queue_tcp(server, &server->probe);
}
