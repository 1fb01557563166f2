// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/delete_queue.h"

#include "common/base/assertions.h"

#include <stdio.h>
#include <stdlib.h>

// The most deletes that are in flight at once.
#define REPLAY_DEPTH 1024
// How often we look whether another client has finished replaying the spool.
#define SPOOL_POLL_MS 2
// A server counts in whole seconds, so the notice lasts for at least one.
#define NOTICE_TTL_S 2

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

// ---- Replaying a spool, a part at a time, through the queue ----

static void load_record(void *context, const struct missed_delete *missed) {
	struct server *server = context;
	struct queued_delete *queued = queued_new(server, missed);
	if (queued != NULL)
		enqueue(&server->delete_queue, queued);
	else
		server->delete_queue.needs_flush = true;
}

static void notice_done(struct command *command, UNUSED const struct answer *answer) {
	struct server *server = CONTAINER_OF(command, struct server, delete_queue.notice);
	server->delete_queue.in_flight--;
	server_activate(server);
}

// One part is replayed within the other clients' rejoin-delay-ms. For more, they must be told.
static void load_part(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	queue->role = SPOOL_REPLAYING;
	queue->part = spool_read(&queue->spool, load_record, server);
	queue->needs_flush |= queue->part.is_flush;
	if (queue->part.is_flush || queue->spool.header->tail <= queue->part.end)
		return;
	queue->notice = (struct command){.kind = COMMAND_SET,
					 .key = SPAN(REPLAY_NOTICE_KEY),
					 .value = SPAN("1"),
					 .ttl_s = NOTICE_TTL_S,
					 .is_direct = true,
					 .done = notice_done};
	queue->in_flight++;
	server_queue_tcp(server, &queue->notice);
}

static bool can_replay(const struct server *server) {
	return !server->down && server->stream.draining_socket < 0;
}

// A client works only while its application calls it, so it may keep the replay lock for ever. We
// wait for longer than one that is running would forbid replays.
static bool lock_holder_has_stopped(struct server *server) {
	const struct transport *transport = server->transport;
	const struct spool_header *header = server->delete_queue.spool.header;
	struct replay_watch *watch = &server->delete_queue.watch;
	if (watch->since_ms == 0 || watch->generation != header->generation ||
	    watch->head != header->head)
		*watch = (struct replay_watch){header->generation, header->head, transport->now_ms};
	return transport->now_ms >
	       watch->since_ms + (DRAINING_TIMEOUTS + 1) * transport->settings.tcp_timeout_ms;
}

static bool may_load_part(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	if (can_replay(server) && !spool_is_empty(&queue->spool))
		return spool_begin_replay(&queue->spool) || queue->role == SPOOL_REPLAYING ||
		       lock_holder_has_stopped(server);
	queue->watch.since_ms = 0;
	return false;
}

static void advance_spool(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	if (queue->in_flight > 0)
		return;
	bool has_rest = !TAILQ_EMPTY(&queue->waiting) || queue->needs_flush;
	if (queue->role == SPOOL_REPLAYING && has_rest && can_replay(server))
		return;
	if (queue->role == SPOOL_REPLAYING && !has_rest)
		spool_acknowledge(&queue->spool, queue->part);
	// The rest of an unfinished part is still in the spool, where another client may take it.
	for (struct queued_delete *queued; (queued = dequeue(queue)) != NULL;)
		queued_free(queued);
	queue->needs_flush = false;
	// Another client's replay kept us from this when the connection began to drain.
	if (queue->role == SPOOL_UNLOCKED && server->stream.draining_socket >= 0)
		delete_queue_forbid_replays(server);
	if (may_load_part(server)) {
		load_part(server);
	} else if (queue->role == SPOOL_REPLAYING ||
		   (queue->role == SPOOL_FORBIDDING && server->stream.draining_socket < 0)) {
		spool_unlock_replay(&queue->spool);
		queue->role = SPOOL_UNLOCKED;
	}
}

void delete_queue_forbid_replays(struct server *server) {
	if (server_has_spool(server) && spool_forbid_replays(&server->delete_queue.spool))
		server->delete_queue.role = SPOOL_FORBIDDING;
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
	if (server_has_spool(server))
		advance_spool(server);
	if (!can_replay(server))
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
	if (!can_replay(server))
		return NEVER_MS;
	// Another client's progress with the spool comes with no event.
	if (server_has_spool(server) && queue->in_flight == 0 &&
	    (!spool_is_empty(&queue->spool) || queue->role != SPOOL_UNLOCKED ||
	     (server->rejoin == REJOIN_DONE && !TAILQ_EMPTY(&server->held))))
		return server->transport->now_ms + SPOOL_POLL_MS;
	return TAILQ_EMPTY(&queue->refused) ? NEVER_MS : queue->retry_ms;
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
