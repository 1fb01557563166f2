// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A server's health. It goes down on a refused or silent connection, or when too many of its recent
// requests got no answer. While it is down, commands fail at once and a probe looks for its return.

#include "libmemlane/transport/parts.h"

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
	stream_init(&server->stream);
	TAILQ_INIT(&server->backlog.waiting);
	TAILQ_INIT(&server->gets);
	TAILQ_INIT(&server->refused);
}

void server_activate(struct server *server) {
	if (!server->active)
		TAILQ_INSERT_TAIL(&server->transport->active, server, active_link);
	server->active = server->transport->has_work = true;
}

bool server_is_readable(const struct server *server) {
	return !server->down && backlog_is_empty(&server->backlog);
}

void server_submit(struct server *server, struct command *command) {
	command->retried = command->alone = command->as_meta = false;
	if (server->down) {
		TAILQ_INSERT_TAIL(&server->refused, command, link);
		server_activate(server);
	} else if (command->over_udp && server->transport->now_ms >= server->no_udp_until_ms) {
		datagrams_submit(server, command);
	} else {
		stream_submit(server, command);
	}
}

void server_fail_commands(struct server *server, struct command_list *commands) {
	struct command_list failing = TAILQ_HEAD_INITIALIZER(failing);
	TAILQ_CONCAT(&failing, commands, link);
	struct answer answer = {.status = MEMLANE_UNAVAILABLE, .message = span_of(server->cause)};
	for (struct command *command; (command = command_pop(&failing)) != NULL;)
		command->done(command, &answer);
}

void server_mark_down(struct server *server, const char *cause) {
	struct transport *transport = server->transport;
	snprintf(server->cause, sizeof(server->cause), "%s", cause);
	transport->counters.server_failures += !server->down;
	server->down = true;
	server->probe_ms = transport->now_ms + transport->settings.probe_interval_ms;
	datagrams_withdraw(server, &server->refused);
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
	server_mark_down(server, cause);
	// It may be the network that is overloaded, and TCP will tell.
	server->probe_ms = server->transport->now_ms;
	return true;
}

uint64_t server_due_ms(const struct server *server) {
	uint64_t stream_ms = stream_due_ms(server);
	return server->down && !server->probing ? MIN(server->probe_ms, stream_ms) : stream_ms;
}

bool server_work(struct server *server) {
	server_fail_commands(server, &server->refused);
	if (!server->down) {
		backlog_replay(server);
	} else if (!server->probing && server->transport->now_ms >= server->probe_ms) {
		server->probing = true;
		server->probe = (struct command){.kind = COMMAND_PING, .done = probe_done};
		stream_submit(server, &server->probe);
	}
	stream_send(server);
	return !server_is_readable(server) || !TAILQ_EMPTY(&server->refused) ||
	       !TAILQ_EMPTY(&server->stream.unsent) || !TAILQ_EMPTY(&server->stream.sent);
}
