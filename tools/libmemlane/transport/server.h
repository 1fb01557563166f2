// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What one client knows of each server: the commands that wait for it, and its health. The other
// files of the transport take commands from these queues and do the I/O.
//
// A server goes down on a refused or silent connection, or when too many of its recent requests got
// no answer. While it is down, commands fail at once and a probe looks for its return.
//
// A server that is not down may still not be *current*: it may hold values that have been deleted,
// because deletes have yet to be replayed to it, or an old connection may yet store one. Commands
// wait in `held` until it is.
//
// A client belongs to one thread at a time, so nothing in the transport has a lock.

#pragma once

#include "common/base/byte_queue.h"
#include "libmemlane/counters.h"
#include "libmemlane/keyset.h"
#include "libmemlane/spool.h"
#include "libmemlane/transport/command.h"

#define NEVER_MS UINT64_MAX
// An epoll event names a TCP connection by its server's index, a UDP socket by EVENT_UDP plus its
// descriptor, and a lingering connection by EVENT_LINGERING plus its server's index.
#define EVENT_UDP (1ULL << 32)
#define EVENT_LINGERING (2ULL << 32)
// A client that is replaying many deletes stores this key, so that others wait until it has done.
#define REPLAY_NOTICE_KEY "memlane-replaying"
// A server counts in whole seconds, so the notice lasts for at least one.
#define REPLAY_NOTICE_TTL_S 2
// A server that answers again gets this many times tcp-timeout-ms to finish with its old
// connection.
#define LINGERING_TIMEOUTS 4

// How far a connection is with telling the server that we replay the deletes that it misses.
enum promise_state {
	PROMISE_NONE,
	PROMISE_SENT,
	PROMISE_ANSWERED,
};

// How far greeting.c has come with a new connection.
enum greeting_state {
	GREETING_DONE,
	GREETING_CONNECTING, // which includes the TLS handshake
	GREETING_PROBING, // to see whether the server wants a password
	GREETING_LOGGING_IN,
};

// The TCP connection, which tcp_stream.c runs. Answers come in the order of `sent`.
struct tcp_stream {
	int socket; // -1 while there is none
	struct tls *tls; // or NULL
	char tls_fault[96];
	enum greeting_state greeting;
	const struct dialect *dialect; // NULL until the peer has answered the opening `version`
	enum promise_state promise;
	bool lacks_meta_set; // memcached before 1.6.10, which would run the value of `ms` as
			     // commands
	struct command_list unsent, sent;
	size_t sent_count;
	size_t limited_count; // of those, the reads that have a `has_space`
	size_t value_bytes; // about the longest of the last few values that such reads have had
	struct byte_queue input, output;
	bool blocked; // waiting for the socket to become writable
	bool has_served; // it has answered a command, not only the opening `version`
	uint64_t progress_ms; // when tcp-timeout-ms last started to run
	// An earlier connection, which went silent with writes that the server may yet run; or -1.
	int lingering_socket;
	uint64_t lingering_until_ms; // 0 until the server answers again
};

enum spool_role {
	SPOOL_UNLOCKED,
	SPOOL_WAITING, // to replay, until `unseen_until_ms`
	SPOOL_REPLAYING, // `part` is in the queue
	SPOOL_FORBIDDING, // a replay must wait for our lingering connection
};

// Deletes that the server has missed, which delete_queue.c replays.
struct delete_queue {
	struct command_list waiting;
	struct keyset keys; // of those waiting, except tombstones
	size_t count; // waiting, in flight and refused
	size_t in_flight;
	bool needs_flush; // the queue overflowed, so the whole server is to be emptied
	struct command flush, notice;

	// Deletes that a router has answered with an error, as it cannot reach their server. They
	// are tried again and again, and meanwhile keep only their own keys from being read.
	struct command_list refused;
	struct keyset refused_keys;
	uint64_t retry_ms;

	// With a spool, that has the deletes, and the queue only those that we are replaying.
	struct spool spool;
	enum spool_role role;
	struct spool_part part;
	uint64_t unseen_until_ms; // the end of the wait for another client's lingering connection,
				  // or 0
	// While another client has the replay lock: how far it had come, and when we first saw
	// that.
	struct replay_watch {
		uint64_t generation, head, since_ms;
	} watch;
};

// A client with a spool keeps a connection to each server, so that it sees any restart. Other
// clients may then have deletes to replay, so each new connection goes through these states.
enum rejoin_state {
	REJOIN_DONE,
	REJOIN_UNANSWERED,
	REJOIN_WAITING, // for rejoin-delay-ms, and then for REPLAY_NOTICE_KEY to be absent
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
	uint16_t udp_failures; // as `failures`, where a lost get is asked again over TCP

	uint16_t failures; // a bit for each recent request, set if that got no answer
	bool down, probing;
	char cause[96]; // of the last failure
	uint64_t probe_ms; // when the next probe is due
	uint64_t returned_ms; // when it last stopped being down; 0 if it has never been
	uint64_t probed_ms; // when the last probe ended, or the server went down
	struct command probe;
	struct command_list failing; // commands that came while it was down
	struct command_list held; // commands that came while it was not current
	bool is_returning; // it has been down, and has not been current since
	enum rejoin_state rejoin;
	// Commands that were abandoned since server_drop_overdue(), and those that it left.
	size_t abandoned_count, kept_count;
	struct server_counters counters;

	// The policy writes these. The transport does not read them.
	uint64_t substitute_until_ms; // until then it may hold values as a gutter
	uint64_t stale_values_until_ms; // until then it may hold values that `md I` has marked
	size_t late_bytes; // held by its keys' late writes
	uint64_t within_late_limit_ms; // polling_time_ms when late_bytes was last within the limit
};

TAILQ_HEAD(server_list, server);

struct transport {
	struct client_settings settings;
	struct credentials credentials; // from the settings, whose texts the caller may have freed
	struct client_counters counters;
	int epoll;
	uint64_t hash_seed; // of every keyset
	uint64_t watch_ms; // with a spool, when every server is next looked at; else NEVER_MS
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

static inline bool server_has_spool(const struct server *server) {
	return server->delete_queue.spool.header != NULL;
}

// Refused deletes are left out.
static inline bool server_has_missed_deletes(const struct server *server) {
	const struct delete_queue *queue = &server->delete_queue;
	return !TAILQ_EMPTY(&queue->waiting) || queue->in_flight > 0 || queue->needs_flush ||
	       (server_has_spool(server) && !spool_is_empty(&queue->spool));
}

static inline bool server_is_current(const struct server *server) {
	return !server->down && server->rejoin == REJOIN_DONE &&
	       server->stream.lingering_socket < 0 && !server_has_missed_deletes(server);
}

// Whether reads should go to it. One that has not been down is soon current, and waiting for that
// is better than a miss in the gutter.
static inline bool server_is_readable(const struct server *server) {
	return !server->is_returning || server_is_current(server);
}

// With the key's hash, for any keyset of this transport's client.
struct keyset_entry transport_key_entry(const struct transport *transport, struct span key);

void server_init(struct server *server, struct transport *transport,
		 const struct endpoint *endpoint);

// Has the next transport_send() look at the server.
void server_activate(struct server *server);

// While the server is down, the next transport_send() fails the command with MEMLANE_UNAVAILABLE.
void server_submit(struct server *server, struct command *command);

// Passes on the held commands that may go now, and fails them all if the server is down.
void server_release_held(struct server *server);

// For a connection that has ended: if the server may have restarted and is to rejoin, moves the
// commands that wait for TCP, and need it to be current, back to `held`.
void server_hold_unsent(struct server *server);

// Says that the `send_by_ms` of a command has been moved to now. Such commands are dropped in bulk,
// wherever they wait, so that their memory does not depend on the server's speed.
void server_note_abandoned(struct server *server);
void server_drop_overdue(struct server *server);

// These choose the protocol themselves, and ignore the server's health.
void server_queue_tcp(struct server *server, struct command *command);
void server_queue_udp(struct server *server, struct command *command);

// Takes the first of the gets that wait for UDP. There must be one.
struct command *server_pop_udp_queue(struct server *server);
// Moves all of them to the end of `commands`.
void server_take_udp_queue(struct server *server, struct command_list *commands);

// Ends each command with MEMLANE_UNAVAILABLE and the cause of the server's last failure.
void server_fail_commands(struct server *server, struct command_list *commands);

// Call it on any sign that the server holds a value that `md I` has marked stale.
void server_note_stale_value(struct server *server);

void server_note_answer(struct server *server);
// Counts a request without an answer. True if the server has gone down because of it.
bool server_note_failure(struct server *server, const char *cause);
// The same where the get is asked again over TCP, which then decides whether the server is down.
// True if too many have been lost to go on with UDP.
bool server_note_udp_outcome(struct server *server, bool is_lost);
// For a failure that leaves no doubt.
void server_set_down(struct server *server, const char *cause);
void server_note_read(struct server *server, bool over_udp);
// Its connection has ended, so it may have restarted.
void server_note_disconnect(struct server *server);

// When the next probe is to be sent. NEVER_MS if none is.
uint64_t server_probe_due_ms(const struct server *server);
void server_probe_if_due(struct server *server);
