// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What one client knows of each server: the commands that wait for it, and its health. The other
// files of the transport take commands from these queues and do the I/O.
//
// A server goes down on a refused or silent connection, or when too many of its recent requests got
// no answer. While it is down, commands fail at once and a probe looks for its return.
//
// A client belongs to one thread at a time, so nothing in the transport has a lock.

#pragma once

#include "common/base/byte_queue.h"
#include "libmemlane/counters.h"
#include "libmemlane/keyset.h"
#include "libmemlane/transport/command.h"

#define NEVER_MS UINT64_MAX
// An epoll event names a TCP connection by its server's index, and a UDP socket by this plus its
// descriptor.
#define EVENT_UDP (1ULL << 32)

// How far a connection is with telling the server that we replay the deletes that it misses.
enum promise_state {
	PROMISE_NONE,
	PROMISE_SENT,
	PROMISE_ANSWERED,
};

// The TCP connection, which tcp_stream.c runs. Answers come in the order of `sent`.
struct tcp_stream {
	int socket; // -1 while there is none
	const struct dialect *dialect; // NULL until the peer has answered the opening `version`
	enum promise_state promise;
	struct command_list unsent, sent;
	struct byte_queue input, output;
	bool blocked; // waiting for the socket to become writable
	bool has_served; // it has answered a command, not only the opening `version`
	uint64_t progress_ms; // when tcp-timeout-ms last started to run
};

// Deletes that the server has missed, which delete_queue.c replays.
struct delete_queue {
	struct command_list waiting;
	struct keyset keys; // of those waiting
	size_t in_flight;
	bool needs_flush; // the queue overflowed, so the whole server is to be emptied
	struct command flush;
};

struct server {
	const struct endpoint *endpoint;
	struct transport *transport;
	bool active; // it is in transport.active
	TAILQ_ENTRY(server) active_link;

	struct tcp_stream stream;
	bool refused_promise; // on the last connection
	struct delete_queue delete_queue;
	bool has_unqueued_writes; // it has had writes whose loss would not queue a delete

	struct command_list udp_queue; // gets that wait for space in the window
	size_t udp_queue_length;
	TAILQ_ENTRY(server) udp_link;
	bool splits_replies; // it numbers each key's datagrams afresh, as memcached does
	uint64_t no_udp_until_ms;

	uint16_t failures; // a bit for each recent request, set if that got no answer
	bool down, probing;
	char cause[96]; // of the last failure
	uint64_t probe_ms; // when the next probe is due
	struct command probe;
	struct command_list failing; // commands that came while it was down

	// The policy writes these. The transport does not read them.
	uint64_t substitute_until_ms; // until then it may hold values in a failed server's place
	size_t late_bytes; // held by its keys' late writes
	uint64_t within_late_limit_ms; // polling_time_ms when late_bytes was last within the limit
};

TAILQ_HEAD(server_list, server);

struct transport {
	struct client_settings settings;
	struct client_counters counters;
	int epoll;
	uint64_t now_ms;
	uint64_t polled_ms; // all that had arrived by then has been read
	uint64_t polling_time_ms; // a clock that leaves out the caller's long pauses between polls
	bool has_work; // for transport_send()
	size_t server_count;
	struct server *servers; // by their endpoints' index
	struct server_list active; // those with TCP work, queued deletes or a probe to come
	struct server_list udp_waiting; // those with a udp_queue, served round robin
	struct udp_gets *udp;
};

static inline bool delete_queue_is_empty(const struct delete_queue *queue) {
	return TAILQ_EMPTY(&queue->waiting) && queue->in_flight == 0 && !queue->needs_flush;
}

// A server that has yet to get our deletes could answer with a value that we have deleted.
static inline bool server_is_readable(const struct server *server) {
	return !server->down && delete_queue_is_empty(&server->delete_queue);
}

void server_init(struct server *server, struct transport *transport,
		 const struct endpoint *endpoint);

// Has the next transport_send() look at the server.
void server_activate(struct server *server);

// While the server is down, the next transport_send() fails the command with MEMLANE_UNAVAILABLE.
void server_submit(struct server *server, struct command *command);

// These choose the protocol themselves, and ignore the server's health.
void server_queue_tcp(struct server *server, struct command *command);
void server_queue_udp(struct server *server, struct command *command);

// Takes the first of the gets that wait for UDP. There must be one.
struct command *server_pop_udp_queue(struct server *server);
// Moves all of them to the end of `commands`.
void server_take_udp_queue(struct server *server, struct command_list *commands);

// Ends each command with MEMLANE_UNAVAILABLE and the cause of the server's last failure.
void server_fail_commands(struct server *server, struct command_list *commands);

void server_note_answer(struct server *server);
// Counts a request without an answer. True if the server has gone down because of it.
bool server_note_failure(struct server *server, const char *cause);
// For a failure that leaves no doubt.
void server_set_down(struct server *server, const char *cause);
// For a server that is down.
void server_probe_if_due(struct server *server);
