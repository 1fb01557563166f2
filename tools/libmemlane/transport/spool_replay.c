// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/spool_replay.h"

#include "libmemlane/transport/delete_queue.h"

// How often we look whether another client has finished replaying the spool.
#define POLL_MS 2

static void notice_done(struct command *command, UNUSED const struct answer *answer) {
	struct server *server = CONTAINER_OF(command, struct server, delete_queue.notice);
	server->delete_queue.in_flight--;
	server_activate(server);
}

// Tells other hosts' clients to wait for longer than their rejoin-delay-ms.
static void send_notice(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	queue->notice = (struct command){.kind = COMMAND_SET,
					 .key = SPAN(REPLAY_NOTICE_KEY),
					 .value = SPAN("1"),
					 .ttl_s = REPLAY_NOTICE_TTL_S,
					 .is_direct = true,
					 .done = notice_done};
	queue->in_flight++;
	server_queue_tcp(server, &queue->notice);
}

static void load_record(void *server, const struct missed_delete *missed) {
	delete_queue_load(server, missed);
}

static void load_part(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	queue->role = SPOOL_REPLAYING;
	queue->part = spool_read(&queue->spool, load_record, server);
	queue->needs_flush |= queue->part.is_flush;
	if (!queue->part.is_flush && queue->spool.header->tail > queue->part.end)
		send_notice(server);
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
	       watch->since_ms + (LINGERING_TIMEOUTS + 1) * transport->settings.tcp_timeout_ms;
}

// For the holder of the replay lock, which a client that still had a lingering connection would
// have kept from it. So any that is counted belonged to a client which has been closed or killed,
// and nobody can see it end. The server gets tcp-timeout-ms, from when it answers us, to run what
// it had received.
static bool awaits_unseen_connection(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	const struct transport *transport = server->transport;
	if (queue->spool.header->lingering_count == 0)
		return false;
	if (server->rejoin == REJOIN_UNANSWERED)
		return true;
	if (queue->unseen_until_ms == 0) {
		queue->unseen_until_ms = transport->now_ms + transport->settings.tcp_timeout_ms;
		send_notice(server);
	}
	if (transport->now_ms < queue->unseen_until_ms)
		return true;
	queue->spool.header->lingering_count = 0;
	return false;
}

// True if there is something to replay, and it is ours to do.
static bool take_replay(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	if (server_can_replay(server) && !spool_is_empty(&queue->spool))
		return spool_begin_replay(&queue->spool) || queue->role == SPOOL_REPLAYING ||
		       lock_holder_has_stopped(server);
	queue->watch.since_ms = queue->unseen_until_ms = 0;
	return false;
}

static void forbid_replays(struct delete_queue *queue) {
	if (spool_forbid_replays(&queue->spool))
		queue->role = SPOOL_FORBIDDING;
}

void spool_replay_advance(struct server *server) {
	struct delete_queue *queue = &server->delete_queue;
	if (!server_has_spool(server) || queue->in_flight > 0)
		return;
	bool has_rest = !TAILQ_EMPTY(&queue->waiting) || queue->needs_flush;
	bool lingers = server->stream.lingering_socket >= 0;
	if (queue->role == SPOOL_REPLAYING && has_rest && server_can_replay(server))
		return;
	if (queue->role == SPOOL_REPLAYING && !has_rest)
		spool_acknowledge(&queue->spool, queue->part);
	// The rest of an unfinished part is still in the spool, where another client may take it.
	delete_queue_unload(server);
	// Another client's replay kept us from this when the connection began to linger.
	if (queue->role == SPOOL_UNLOCKED && lingers)
		forbid_replays(queue);
	if (take_replay(server)) {
		queue->role = SPOOL_WAITING;
		if (!awaits_unseen_connection(server))
			load_part(server);
	} else if (queue->role != SPOOL_UNLOCKED && !(queue->role == SPOOL_FORBIDDING && lingers)) {
		spool_unlock_replay(&queue->spool);
		queue->role = SPOOL_UNLOCKED;
	}
}

// Another client's progress with the spool comes with no event.
uint64_t spool_replay_due_ms(const struct server *server) {
	const struct delete_queue *queue = &server->delete_queue;
	if (!server_has_spool(server) || !server_can_replay(server) || queue->in_flight > 0)
		return NEVER_MS;
	bool polls = !spool_is_empty(&queue->spool) || queue->role != SPOOL_UNLOCKED ||
		     (server->rejoin == REJOIN_DONE && !TAILQ_EMPTY(&server->held));
	return polls ? server->transport->now_ms + POLL_MS : NEVER_MS;
}

void spool_replay_begin_lingering(struct server *server) {
	if (!server_has_spool(server))
		return;
	forbid_replays(&server->delete_queue);
	server->delete_queue.spool.header->lingering_count++;
}

// A replay may have cleared the count meanwhile.
void spool_replay_end_lingering(struct server *server) {
	if (!server_has_spool(server))
		return;
	_Atomic uint32_t *shared = &server->delete_queue.spool.header->lingering_count;
	for (uint32_t count = *shared;
	     count > 0 && !atomic_compare_exchange_weak(shared, &count, count - 1);)
		continue;
}
