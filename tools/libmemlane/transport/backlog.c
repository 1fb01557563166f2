// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Deletes that a server has missed. It is not read again until it has acknowledged them all.

#include "libmemlane/transport/parts.h"

#include <stdlib.h>

#define REPLAY_DEPTH 1024

struct missed_delete {
	struct command command;
	struct keyset_entry entry;
	struct server *server;
	char key[];
};

static void forget(struct missed_delete *missed) {
	missed->server->transport->counters.deletes_waiting--;
	free(missed);
}

// One delete of a key does for any number.
static bool merge(struct backlog *backlog, const struct keyset_entry *key, uint32_t holdoff_s) {
	struct keyset_entry *known = keyset_find(&backlog->keys, key);
	if (known == NULL)
		return false;
	struct command *command = &CONTAINER_OF(known, struct missed_delete, entry)->command;
	command->holdoff_s = MAX(command->holdoff_s, holdoff_s);
	return true;
}

static void enqueue(struct backlog *backlog, struct missed_delete *missed) {
	keyset_add(&backlog->keys, &missed->entry);
	TAILQ_INSERT_TAIL(&backlog->waiting, &missed->command, link);
}

// NULL if none is waiting.
static struct missed_delete *dequeue(struct backlog *backlog) {
	struct command *command = command_pop(&backlog->waiting);
	if (command == NULL)
		return NULL;
	struct missed_delete *missed = CONTAINER_OF(command, struct missed_delete, command);
	keyset_remove(&backlog->keys, &missed->entry);
	return missed;
}

static void replay_done(struct command *command, const struct answer *answer) {
	struct missed_delete *missed = CONTAINER_OF(command, struct missed_delete, command);
	struct server *server = missed->server;
	struct client_counters *counters = &server->transport->counters;
	server->backlog.in_flight--;
	server_activate(server);
	if (answer->status == MEMLANE_SERVER_ERROR) {
		counters->deletes_dropped++;
	} else if (answer->status != MEMLANE_UNAVAILABLE) {
		counters->deletes_replayed++;
	} else if (!merge(&server->backlog, &missed->entry, command->holdoff_s)) {
		enqueue(&server->backlog, missed);
		return;
	}
	forget(missed);
}

// A server that forbids flush_all stays out of use.
static void flush_done(struct command *command, const struct answer *answer) {
	struct server *server = CONTAINER_OF(command, struct server, backlog.flush);
	server->backlog.in_flight--;
	server->backlog.owes_flush |= answer->status != MEMLANE_OK;
	server->transport->counters.overflow_flushes += answer->status == MEMLANE_OK;
	if (answer->status == MEMLANE_SERVER_ERROR)
		server_mark_down(server, "it has missed deletes and refuses flush_all");
	server_activate(server);
}

static bool overflow(struct server *server) {
	struct transport *transport = server->transport;
	bool flushes = transport->settings.when_queue_full == OVERFLOW_FLUSH &&
		       server->endpoint->router == NULL;
	server->backlog.owes_flush |= flushes;
	transport->counters.deletes_dropped += !flushes;
	return flushes;
}

bool backlog_misses_nothing(const struct server *server) {
	const struct client_settings *settings = &server->transport->settings;
	if (settings->replays_deletes != REPLAYS_AUTO)
		return settings->replays_deletes == REPLAYS_YES;
	return settings->when_queue_full == OVERFLOW_FLUSH && !server->has_unqueued_writes;
}

bool backlog_add(struct server *server, const struct keyset_entry *key, uint32_t holdoff_s) {
	struct backlog *backlog = &server->backlog;
	struct transport *transport = server->transport;
	server_activate(server);
	if (merge(backlog, key, holdoff_s))
		return true;
	bool has_room = backlog->keys.count + backlog->in_flight < transport->settings.queue_keys;
	struct missed_delete *missed = has_room ? malloc(sizeof(*missed) + key->key.length) : NULL;
	if (missed == NULL)
		return overflow(server);
	struct span copy = {missed->key, key->key.length};
	*missed = (struct missed_delete){
		{.kind = COMMAND_DELETE, .key = copy, .holdoff_s = holdoff_s, .done = replay_done},
		{.key = copy, .hash = key->hash},
		server,
	};
	memcpy(missed->key, key->key.data, copy.length);
	enqueue(backlog, missed);
	transport->counters.deletes_queued++;
	transport->counters.deletes_waiting++;
	return true;
}

void backlog_replay(struct server *server) {
	struct backlog *backlog = &server->backlog;
	for (struct missed_delete *missed;
	     backlog->in_flight < REPLAY_DEPTH && (missed = dequeue(backlog)) != NULL;) {
		backlog->in_flight++;
		server_submit(server, &missed->command);
	}
	if (backlog->owes_flush && backlog->in_flight == 0) {
		backlog->owes_flush = false;
		backlog->in_flight++;
		backlog->flush = (struct command){.kind = COMMAND_FLUSH, .done = flush_done};
		server_submit(server, &backlog->flush);
	}
}

static void free_replays_in(struct command_list *commands) {
	for (struct command *command; (command = command_pop(commands)) != NULL;)
		if (command->done == replay_done)
			forget(CONTAINER_OF(command, struct missed_delete, command));
}

void backlog_free(struct server *server) {
	free_replays_in(&server->stream.sent);
	free_replays_in(&server->stream.unsent);
	free_replays_in(&server->backlog.waiting);
	keyset_free(&server->backlog.keys);
}
