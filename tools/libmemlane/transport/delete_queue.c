// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/delete_queue.h"

#include "common/base/assertions.h"

#include <stdlib.h>

// The most deletes that are in flight at once.
#define REPLAY_DEPTH 1024

struct missed_delete {
	struct command command;
	struct keyset_entry entry;
	struct server *server;
	char key[];
};

static void free_missed(struct missed_delete *missed) {
	missed->server->transport->counters.deletes_waiting--;
	free(missed);
}

// One delete of a key has the effect of any number. True if the key has one waiting already.
static bool merge(struct delete_queue *queue, const struct keyset_entry *key, uint32_t holdoff_s) {
	struct keyset_entry *known = keyset_find(&queue->keys, key);
	if (known == NULL)
		return false;
	struct command *command = &CONTAINER_OF(known, struct missed_delete, entry)->command;
	command->holdoff_s = MAX(command->holdoff_s, holdoff_s);
	return true;
}

static void enqueue(struct delete_queue *queue, struct missed_delete *missed) {
	keyset_add(&queue->keys, &missed->entry);
	TAILQ_INSERT_TAIL(&queue->waiting, &missed->command, link);
}

// NULL if none is waiting.
static struct missed_delete *dequeue(struct delete_queue *queue) {
	struct command *command = command_pop(&queue->waiting);
	if (command == NULL)
		return NULL;
	struct missed_delete *missed = CONTAINER_OF(command, struct missed_delete, command);
	keyset_remove(&queue->keys, &missed->entry);
	return missed;
}

static void replay_done(struct command *command, const struct answer *answer) {
	struct missed_delete *missed = CONTAINER_OF(command, struct missed_delete, command);
	struct server *server = missed->server;
	struct client_counters *counters = &server->transport->counters;
	DEBUG_ASSERT(server->delete_queue.in_flight > 0);
	server->delete_queue.in_flight--;
	server_activate(server);
	if (answer->status == MEMLANE_SERVER_ERROR) {
		counters->deletes_dropped++;
	} else if (answer->status != MEMLANE_UNAVAILABLE) {
		counters->deletes_replayed++;
	} else if (!merge(&server->delete_queue, &missed->entry, command->holdoff_s)) {
		enqueue(&server->delete_queue, missed);
		return;
	}
	free_missed(missed);
}

// A server that forbids flush_all stays out of use, since it may hold any number of old values.
static void flush_done(struct command *command, const struct answer *answer) {
	struct server *server = CONTAINER_OF(command, struct server, delete_queue.flush);
	server->delete_queue.in_flight--;
	server->delete_queue.needs_flush |= answer->status != MEMLANE_OK;
	server->transport->counters.overflow_flushes += answer->status == MEMLANE_OK;
	if (answer->status == MEMLANE_SERVER_ERROR)
		server_set_down(server, "it has missed deletes and refuses flush_all");
	server_activate(server);
}

// True if a flush will make up for the delete. A router is never flushed, as it would empty every
// server behind it.
static bool overflow(struct server *server) {
	struct transport *transport = server->transport;
	bool flushes = transport->settings.when_queue_full == OVERFLOW_FLUSH &&
		       !server->endpoint->public.is_router;
	server->delete_queue.needs_flush |= flushes;
	transport->counters.deletes_dropped += !flushes;
	return flushes;
}

bool delete_queue_covers_all_writes(const struct server *server) {
	const struct client_settings *settings = &server->transport->settings;
	if (settings->replays_deletes != REPLAYS_AUTO)
		return settings->replays_deletes == REPLAYS_YES;
	return settings->when_queue_full == OVERFLOW_FLUSH && !server->has_unqueued_writes;
}

bool delete_queue_add(struct server *server, const struct keyset_entry *key, uint32_t holdoff_s) {
	struct delete_queue *queue = &server->delete_queue;
	struct transport *transport = server->transport;
	server_activate(server);
	if (merge(queue, key, holdoff_s))
		return true;
	bool has_space = queue->keys.count + queue->in_flight < transport->settings.queue_keys;
	struct missed_delete *missed = has_space ? malloc(sizeof(*missed) + key->key.length) : NULL;
	if (missed == NULL)
		return overflow(server);
	struct span copy = {missed->key, key->key.length};
	*missed = (struct missed_delete){
		{.kind = COMMAND_DELETE, .key = copy, .holdoff_s = holdoff_s, .done = replay_done},
		{.key = copy, .hash = key->hash},
		server,
	};
	memcpy(missed->key, key->key.data, copy.length);
	enqueue(queue, missed);
	transport->counters.deletes_queued++;
	transport->counters.deletes_waiting++;
	return true;
}

void delete_queue_replay(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	for (struct missed_delete *missed;
	     queue->in_flight < REPLAY_DEPTH && (missed = dequeue(queue)) != NULL;) {
		queue->in_flight++;
		server_submit(server, &missed->command);
	}
	if (queue->needs_flush && queue->in_flight == 0) {
		queue->needs_flush = false;
		queue->in_flight++;
		queue->flush = (struct command){.kind = COMMAND_FLUSH, .done = flush_done};
		server_submit(server, &queue->flush);
	}
}

static void free_replays_in(struct command_list *commands) {
	for (struct command *command; (command = command_pop(commands)) != NULL;)
		if (command->done == replay_done)
			free_missed(CONTAINER_OF(command, struct missed_delete, command));
}

void delete_queue_free(struct server *server) {
	free_replays_in(&server->stream.sent);
	free_replays_in(&server->stream.unsent);
	free_replays_in(&server->delete_queue.waiting);
	keyset_free(&server->delete_queue.keys);
}
