// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/delete_queue.h"

#include "common/base/assertions.h"

#include <stdio.h>
#include <stdlib.h>

// The most deletes that are in flight at once.
#define REPLAY_DEPTH 1024

struct queued_delete {
	struct command command;
	struct keyset_entry entry;
	struct server *server;
	bool is_refused; // it is in refused_keys
	char key[];
};

static command_done replay_done;

static struct queued_delete *queued_of(struct command *command) {
	return CONTAINER_OF(command, struct queued_delete, command);
}

// NULL if memory is short.
static struct queued_delete *queued_new(struct server *server, const struct missed_delete *missed) {
	struct queued_delete *queued = malloc(sizeof(*queued) + missed->key.length);
	if (queued == NULL)
		return NULL;
	struct span key = {queued->key, missed->key.length};
	*queued = (struct queued_delete){.command = {.kind = COMMAND_DELETE,
						     .key = key,
						     .version = missed->version,
						     .ttl_s = missed->ttl_s,
						     .holdoff_s = missed->holdoff_s,
						     .done = replay_done},
					 .server = server};
	memcpy(queued->key, missed->key.data, key.length);
	queued->entry = transport_key_entry(server->transport, key);
	server->delete_queue.count++;
	server->transport->counters.deletes_waiting++;
	return queued;
}

static void queued_free(struct queued_delete *queued) {
	struct server *server = queued->server;
	if (queued->is_refused)
		keyset_remove(&server->delete_queue.refused_keys, &queued->entry);
	server->delete_queue.count--;
	server->transport->counters.deletes_waiting--;
	free(queued);
}

// One plain delete of a key has the effect of any number. True if `keys` has one already.
static bool merge(struct keyset *keys, const struct keyset_entry *key, uint32_t holdoff_s) {
	struct keyset_entry *known = keyset_find(keys, key);
	if (known == NULL)
		return false;
	struct queued_delete *queued = CONTAINER_OF(known, struct queued_delete, entry);
	queued->command.holdoff_s = MAX(queued->command.holdoff_s, holdoff_s);
	return true;
}

static void enqueue(struct delete_queue *queue, struct queued_delete *queued) {
	bool is_plain = queued->command.version == 0;
	if (is_plain && merge(&queue->keys, &queued->entry, queued->command.holdoff_s))
		return queued_free(queued);
	if (is_plain)
		keyset_add(&queue->keys, &queued->entry);
	TAILQ_INSERT_TAIL(&queue->waiting, &queued->command, link);
}

// NULL if none is waiting.
static struct queued_delete *dequeue(struct delete_queue *queue) {
	struct command *command = command_pop(&queue->waiting);
	if (command != NULL && command->version == 0)
		keyset_remove(&queue->keys, &queued_of(command)->entry);
	return command != NULL ? queued_of(command) : NULL;
}

// True if a flush will make up for the delete.
static bool overflow(struct server *server) {
	struct transport *transport = server->transport;
	bool flushes = transport->settings.when_queue_full == OVERFLOW_FLUSH &&
		       delete_queue_add_flush(server);
	transport->counters.deletes_dropped += !flushes;
	return flushes;
}

// It is tried again as a plain delete, since it may be its hold-off or tombstone that is refused.
static void set_aside(struct server *server, struct queued_delete *queued) {
	struct delete_queue *queue = &server->delete_queue;
	const struct transport *transport = server->transport;
	if (!queued->is_refused && merge(&queue->refused_keys, &queued->entry, 0))
		return queued_free(queued);
	// Only deletes that come from a spool have not met this limit before.
	if (!queued->is_refused && queue->refused_keys.count >= transport->settings.queue_keys) {
		overflow(server);
		return queued_free(queued);
	}
	if (!queued->is_refused)
		keyset_add(&queue->refused_keys, &queued->entry);
	if (TAILQ_EMPTY(&queue->refused))
		queue->retry_ms = transport->now_ms + transport->settings.probe_interval_ms;
	if (!server->down)
		snprintf(server->cause, sizeof(server->cause),
			 "it has refused a delete of this key");
	queued->is_refused = true;
	queued->command.version = queued->command.holdoff_s = 0;
	TAILQ_INSERT_TAIL(&queue->refused, &queued->command, link);
}

static void replay_done(struct command *command, const struct answer *answer) {
	struct queued_delete *queued = queued_of(command);
	struct server *server = queued->server;
	struct delete_queue *queue = &server->delete_queue;
	bool is_unanswered = answer->status == MEMLANE_UNAVAILABLE;
	DEBUG_ASSERT(queued->is_refused || queue->in_flight > 0);
	queue->in_flight -= !queued->is_refused;
	server_activate(server);
	if (answer->status == MEMLANE_SERVER_ERROR || (is_unanswered && queued->is_refused)) {
		set_aside(server, queued);
	} else if (is_unanswered) {
		enqueue(queue, queued);
	} else {
		server->transport->counters.deletes_replayed++;
		queued_free(queued);
	}
}

// A server that forbids flush_all stays out of use, since it may hold any number of old values.
static void flush_done(struct command *command, const struct answer *answer) {
	struct server *server = CONTAINER_OF(command, struct server, delete_queue.flush);
	server->delete_queue.in_flight--;
	server->delete_queue.needs_flush |= answer->status != MEMLANE_OK;
	server->transport->counters.overflow_flushes += answer->status == MEMLANE_OK;
	if (answer->status != MEMLANE_OK && answer->status != MEMLANE_UNAVAILABLE)
		server_set_down(server, "it has missed deletes and refuses flush_all");
	server_activate(server);
}

bool delete_queue_add_flush(struct server *server) {
	if (server->endpoint->public.is_router)
		return false;
	if (server_has_spool(server))
		spool_require_flush(&server->delete_queue.spool);
	else
		server->delete_queue.needs_flush = true;
	server_activate(server);
	return true;
}

// A queue in memory ends with its process, so it cannot stand behind a promise unless the
// application says that it does.
bool delete_queue_covers_all_writes(const struct server *server) {
	const struct client_settings *settings = &server->transport->settings;
	if (settings->replays_deletes != REPLAYS_AUTO)
		return settings->replays_deletes == REPLAYS_YES;
	return server_has_spool(server) && !server->has_unqueued_writes;
}

static bool add_in_memory(struct server *server, const struct missed_delete *missed,
			  bool is_refused) {
	struct delete_queue *queue = &server->delete_queue;
	struct transport *transport = server->transport;
	struct keyset_entry entry = transport_key_entry(transport, missed->key);
	server_activate(server);
	if ((is_refused || missed->version == 0) &&
	    merge(is_refused ? &queue->refused_keys : &queue->keys, &entry, missed->holdoff_s))
		return true;
	struct queued_delete *queued =
		queue->count < transport->settings.queue_keys ? queued_new(server, missed) : NULL;
	if (queued == NULL)
		return overflow(server);
	if (is_refused)
		set_aside(server, queued);
	else
		enqueue(queue, queued);
	transport->counters.deletes_queued++;
	return true;
}

bool delete_queue_add(struct server *server, const struct missed_delete *missed) {
	struct transport *transport = server->transport;
	if (!server_has_spool(server))
		return add_in_memory(server, missed, false);
	server_activate(server);
	transport->counters.deletes_queued +=
		spool_add(&server->delete_queue.spool, missed, transport->settings.spool_bytes);
	return true;
}

bool delete_queue_add_refused(struct server *server, const struct missed_delete *missed) {
	return add_in_memory(server, missed, true);
}

void delete_queue_load(struct server *server, const struct missed_delete *missed) {
	struct queued_delete *queued = queued_new(server, missed);
	if (queued != NULL)
		enqueue(&server->delete_queue, queued);
	else
		server->delete_queue.needs_flush = true;
}

void delete_queue_unload(struct server *server) {
	for (struct queued_delete *queued; (queued = dequeue(&server->delete_queue)) != NULL;)
		queued_free(queued);
	server->delete_queue.needs_flush = false;
}

static void retry_refused(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	if (server->transport->now_ms < queue->retry_ms)
		return;
	for (struct command *command; (command = command_pop(&queue->refused)) != NULL;)
		server_submit(server, command);
}

void delete_queue_replay(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	if (!server_can_replay(server))
		return;
	retry_refused(server);
	for (struct queued_delete *queued;
	     queue->in_flight < REPLAY_DEPTH && (queued = dequeue(queue)) != NULL;) {
		queue->in_flight++;
		server_submit(server, &queued->command);
	}
	if (queue->needs_flush && queue->in_flight == 0) {
		queue->needs_flush = false;
		queue->in_flight++;
		queue->flush = (struct command){
			.kind = COMMAND_FLUSH, .is_direct = true, .done = flush_done};
		server_queue_tcp(server, &queue->flush);
	}
}

uint64_t delete_queue_due_ms(const struct server *server) {
	const struct delete_queue *queue = &server->delete_queue;
	return !server_can_replay(server) || TAILQ_EMPTY(&queue->refused) ? NEVER_MS
									  : queue->retry_ms;
}

// A refused delete is in memory alone, so it goes to the spool for the next client.
static void free_replays_in(struct command_list *commands) {
	for (struct command *command; (command = command_pop(commands)) != NULL;) {
		if (command->done != replay_done)
			continue;
		struct queued_delete *queued = queued_of(command);
		if (queued->is_refused && server_has_spool(queued->server))
			delete_queue_add(queued->server,
					 &(struct missed_delete){.key = command->key});
		queued_free(queued);
	}
}

void delete_queue_free(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	free_replays_in(&server->stream.sent);
	free_replays_in(&server->stream.unsent);
	free_replays_in(&server->failing);
	free_replays_in(&queue->waiting);
	free_replays_in(&queue->refused);
	keyset_free(&queue->keys);
	keyset_free(&queue->refused_keys);
	spool_close(&queue->spool);
}
