// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/server.h"

#include "common/base/assertions.h"

#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define RECENT_REQUESTS 16 // the bits in server.failures
// Other clients wait for our replay only so long, so a server with a spool to take is probed often.
#define SPOOL_PROBE_MS 50
// Keeps a peer that closes each connection at once from making us spin.
#define RECONNECT_MS 5
#define ABANDONED_LEAST 256
#define STALE_VALUES_MEMORY_MS (3600 * 1000ULL)

struct keyset_entry transport_key_entry(const struct transport *transport, struct span key) {
	return (struct keyset_entry){
		.key = key,
		.hash = XXH3_64bits_withSeed(key.data, key.length, transport->hash_seed)};
}

void server_init(struct server *server, struct transport *transport,
		 const struct endpoint *endpoint) {
	server->endpoint = endpoint;
	server->transport = transport;
	if (credentials_are_given(&transport->settings.credentials) &&
	    !transport->settings.udp_in_clear)
		server->no_udp_until_ms = NEVER_MS;
	server->stream.socket = server->stream.lingering_socket = -1;
	server->stream.input = server->stream.output = byte_queue_growing(SIZE_MAX);
	TAILQ_INIT(&server->stream.unsent);
	TAILQ_INIT(&server->stream.sent);
	TAILQ_INIT(&server->delete_queue.waiting);
	TAILQ_INIT(&server->udp_queue);
	TAILQ_INIT(&server->failing);
	TAILQ_INIT(&server->held);
	TAILQ_INIT(&server->delete_queue.refused);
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

static void queue_by_protocol(struct server *server, struct command *command) {
	if (command->over_udp && server->transport->now_ms >= server->no_udp_until_ms)
		server_queue_udp(server, command);
	else
		server_queue_tcp(server, command);
}

// A delete can do no harm at any time. Anything else could find an old value, or store one that the
// replay would then delete.
static bool needs_current_server(const struct command *command) {
	return command->kind != COMMAND_DELETE && !command->is_direct;
}

// A delete must not be acknowledged while a lingering connection may yet store the key.
static bool must_wait(const struct server *server, const struct command *command) {
	return needs_current_server(command) ||
	       (!command->is_direct && server->stream.lingering_socket >= 0);
}

static bool has_refused_delete(struct server *server, const struct command *command) {
	struct keyset *keys = &server->delete_queue.refused_keys;
	if (keys->count == 0 || !needs_current_server(command))
		return false;
	struct keyset_entry entry = transport_key_entry(server->transport, command->key);
	return keyset_find(keys, &entry) != NULL;
}

void server_submit(struct server *server, struct command *command) {
	command->is_sent = command->retried = command->alone = command->as_meta = false;
	if (server->down || has_refused_delete(server, command)) {
		TAILQ_INSERT_TAIL(&server->failing, command, link);
		server_activate(server);
	} else if ((!server_is_current(server) && must_wait(server, command)) ||
		   (command->keeps_order && !TAILQ_EMPTY(&server->held))) {
		TAILQ_INSERT_TAIL(&server->held, command, link);
		server_activate(server);
	} else {
		queue_by_protocol(server, command);
	}
}

// A late set goes ahead, because new writes turn into queued deletes while late ones take too much
// memory. If it waited for those, the server would never be current.
void server_release_held(struct server *server) {
	bool is_current = server_is_current(server);
	server->is_returning &= !is_current;
	for (struct command *first; (first = TAILQ_FIRST(&server->held)) != NULL;) {
		bool is_overdue = command_is_overdue(first, server->transport->now_ms);
		bool goes_ahead = !must_wait(server, first) ||
				  (first->is_late &&
				   (first->kind == COMMAND_SET || first->kind == COMMAND_FLUSH) &&
				   server->stream.lingering_socket < 0);
		if (!is_current && !server->down && !is_overdue && !goes_ahead)
			return;
		command_pop(&server->held);
		if (is_overdue)
			first->done(first, &(struct answer){.status = MEMLANE_TIMED_OUT});
		else if (server->down || has_refused_delete(server, first))
			TAILQ_INSERT_TAIL(&server->failing, first, link);
		else
			queue_by_protocol(server, first);
	}
}

void server_hold_unsent(struct server *server) {
	struct command_list held = TAILQ_HEAD_INITIALIZER(held);
	if (server->rejoin == REJOIN_DONE)
		return;
	for (struct command *next = TAILQ_FIRST(&server->stream.unsent); next != NULL;) {
		struct command *command = next;
		next = TAILQ_NEXT(command, link);
		if (needs_current_server(command) || command->keeps_order) {
			TAILQ_REMOVE(&server->stream.unsent, command, link);
			TAILQ_INSERT_TAIL(&held, command, link);
		}
	}
	TAILQ_CONCAT(&held, &server->held, link);
	TAILQ_CONCAT(&server->held, &held, link);
}

void server_note_abandoned(struct server *server) {
	server->abandoned_count++;
	server_activate(server);
}

static size_t take_overdue(struct command_list *commands, struct command_list *overdue,
			   uint64_t now_ms) {
	size_t kept_count = 0;
	for (struct command *next = TAILQ_FIRST(commands); next != NULL;) {
		struct command *command = next;
		next = TAILQ_NEXT(command, link);
		if (command_is_overdue(command, now_ms)) {
			TAILQ_REMOVE(commands, command, link);
			TAILQ_INSERT_TAIL(overdue, command, link);
		} else {
			kept_count++;
		}
	}
	return kept_count;
}

// The lists are searched only once enough has been abandoned to pay for that.
void server_drop_overdue(struct server *server) {
	if (server->abandoned_count < MAX(ABANDONED_LEAST, server->kept_count / 2))
		return;
	struct command_list overdue = TAILQ_HEAD_INITIALIZER(overdue);
	struct command_list gets = TAILQ_HEAD_INITIALIZER(gets);
	uint64_t now_ms = server->transport->now_ms;
	server->abandoned_count = 0;
	server_take_udp_queue(server, &gets);
	server->kept_count = take_overdue(&server->stream.unsent, &overdue, now_ms) +
			     take_overdue(&server->held, &overdue, now_ms) +
			     take_overdue(&gets, &overdue, now_ms);
	for (struct command *command; (command = command_pop(&gets)) != NULL;)
		server_queue_udp(server, command);
	for (struct command *command; (command = command_pop(&overdue)) != NULL;)
		command->done(command, &(struct answer){.status = MEMLANE_TIMED_OUT});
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
	server->counters.failures += !server->down;
	server->down = server->is_returning = true;
	server->probe_ms = transport->now_ms + transport->settings.probe_interval_ms;
	server->probed_ms = transport->now_ms;
	server_take_udp_queue(server, &server->failing);
	server_activate(server);
}

void server_note_stale_value(struct server *server) {
	server->stale_values_until_ms = server->transport->now_ms + STALE_VALUES_MEMORY_MS;
}

void server_note_answer(struct server *server) {
	server->failures = (uint16_t)(server->failures << 1);
}

static bool has_too_many(const struct server *server, uint16_t failures) {
	uint64_t percent = server->transport->settings.error_percent;
	return percent != 0 &&
	       100 * (uint64_t)__builtin_popcount(failures) >= percent * RECENT_REQUESTS;
}

bool server_note_failure(struct server *server, const char *cause) {
	server->failures = (uint16_t)(server->failures << 1 | 1);
	if (server->down)
		return false;
	snprintf(server->cause, sizeof(server->cause), "%s", cause);
	if (!has_too_many(server, server->failures))
		return false;
	server_set_down(server, cause);
	// The losses may be due to an overloaded network, so probe over TCP without delay.
	server->probe_ms = server->transport->now_ms;
	return true;
}

bool server_note_udp_outcome(struct server *server, bool is_lost) {
	server->udp_failures = (uint16_t)(server->udp_failures << 1 | is_lost);
	return is_lost && has_too_many(server, server->udp_failures);
}

void server_note_read(struct server *server, bool over_udp) {
	struct client_counters *totals = &server->transport->counters;
	totals->reads_udp += over_udp;
	totals->reads_tcp += !over_udp;
	server->counters.reads_udp += over_udp;
	server->counters.reads_tcp += !over_udp;
}

void server_note_disconnect(struct server *server) {
	if (!server_has_spool(server))
		return;
	server->rejoin = REJOIN_UNANSWERED;
	server->probe_ms = server->transport->now_ms + RECONNECT_MS;
}

// After a silence, the other clients' probes may each take a timeout to find that it has ended.
static uint64_t rejoin_delay_ms(const struct server *server) {
	const struct client_settings *settings = &server->transport->settings;
	bool was_silent = server->is_returning && strcmp(server->cause, FAULT_SILENT) == 0;
	return settings->rejoin_delay_ms + (was_silent ? settings->tcp_timeout_ms : 0);
}

static void advance_rejoin(struct server *server, const struct command *probe,
			   const struct answer *answer) {
	const struct transport *transport = server->transport;
	// An application may have stored the same key, but then hardly with so short a TTL.
	bool is_notice = answer->status == MEMLANE_OK && answer->ttl_s != 0 &&
			 answer->ttl_s <= REPLAY_NOTICE_TTL_S;
	bool waits_on =
		probe->kind == COMMAND_PING || server->rejoin == REJOIN_UNANSWERED || is_notice;
	if (waits_on && transport->settings.rejoin_delay_ms != 0) {
		server->rejoin = REJOIN_WAITING;
		server->probe_ms = transport->now_ms + rejoin_delay_ms(server);
	} else {
		server->rejoin = REJOIN_DONE;
	}
}

static void probe_done(struct command *probe, const struct answer *answer) {
	struct server *server = CONTAINER_OF(probe, struct server, probe);
	struct transport *transport = server->transport;
	server->probing = false;
	server->probed_ms = transport->now_ms;
	if (answer->status == MEMLANE_UNAVAILABLE && !server->down)
		return;
	server->probe_ms = transport->now_ms + transport->settings.probe_interval_ms;
	if (answer->status == MEMLANE_UNAVAILABLE)
		return;
	if (server->down) {
		server->down = false;
		server->failures = 0;
		server->returned_ms = transport->now_ms;
		transport->counters.server_recoveries++;
	}
	if (server->rejoin != REJOIN_DONE)
		advance_rejoin(server, probe, answer);
	server_activate(server);
}

uint64_t server_probe_due_ms(const struct server *server) {
	if (server->probing || (!server->down && !server_has_spool(server)))
		return NEVER_MS;
	bool hurries =
		server->down && server_has_spool(server) && server_has_missed_deletes(server);
	return hurries ? MIN(server->probe_ms, server->probed_ms + SPOOL_PROBE_MS)
		       : server->probe_ms;
}

void server_probe_if_due(struct server *server) {
	if (server->transport->now_ms < server_probe_due_ms(server))
		return;
	server->probing = true;
	server->probe =
		(struct command){.kind = COMMAND_PING, .is_direct = true, .done = probe_done};
	if (!server->down && server->rejoin == REJOIN_WAITING) {
		server->probe.kind = COMMAND_GET;
		server->probe.key = SPAN(REPLAY_NOTICE_KEY);
		server->probe.details = true;
	}
	server_queue_tcp(server, &server->probe);
}
