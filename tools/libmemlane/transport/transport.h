// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Carries commands to servers, and keeps track of which servers can be trusted with a read. It
// knows nothing of pools or keys' owners.

#pragma once

#include "libmemlane/counters.h"
#include "libmemlane/keyset.h"
#include "libmemlane/topology/topology.h"
#include "libmemlane/transport/window.h"
#include "libmemlane/transport/wire.h"

#define NEVER_MS UINT64_MAX

// How far a connection is with telling the server that we replay the deletes that it misses.
enum declaration {
	DECLARATION_NONE,
	DECLARATION_SENT,
	DECLARATION_ANSWERED,
};

// A kept TCP connection. Answers come in the order of `sent`.
struct stream {
	int socket; // -1 while there is none
	const struct dialect *dialect; // NULL until the peer has answered the greeting
	enum declaration declaration;
	struct command_list unsent, sent;
	struct buffer input, output;
	size_t written; // of `output`
	bool blocked; // waiting for room to write
	bool has_served; // it has answered more than the greeting
	uint64_t progress_ms;
};

// Deletes that the server has missed.
struct backlog {
	struct command_list waiting;
	struct keyset keys; // of those waiting
	size_t in_flight;
	bool owes_flush; // it overflowed, so the whole server is to be emptied
	struct command flush;
};

struct server {
	const struct endpoint *endpoint;
	struct transport *transport;
	struct stream stream;
	struct backlog backlog;
	bool has_unqueued_writes; // some have named it or been refused, and so passed by the
				  // backlog
	bool refused_declaration; // on the last connection

	struct command_list gets; // waiting for room in the window
	size_t get_count;
	TAILQ_ENTRY(server) gets_link;
	bool splits_replies; // it numbers each key's datagrams afresh, as memcached does
	uint64_t no_udp_until_ms;

	uint16_t failures; // a bit for each recent request
	bool down, probing;
	char cause[96]; // of the last failure
	uint64_t probe_ms;
	struct command probe;

	struct command_list refused; // to be failed, outside the call that submitted them
	bool active;
	TAILQ_ENTRY(server) active_link;
	uint64_t borrowed_until_ms; // the client's: it may hold values in another server's place
	size_t late_bytes; // the client's: see policy/late.h
	uint64_t within_late_limit_ms; // attended_ms as late_bytes last passed the limit
};

TAILQ_HEAD(server_list, server);

struct transport {
	struct client_settings settings;
	struct client_counters counters;
	int epoll;
	uint64_t now_ms;
	uint64_t polled_ms; // all that had arrived by then has been read
	uint64_t attended_ms; // a clock that all but stops while the caller is away
	bool has_work; // for transport_send()
	size_t server_count;
	struct server *servers; // by their endpoints' index
	struct server_list active; // those with TCP work, a backlog or a probe to come
	struct datagrams *datagrams;
};

int transport_open(struct transport *transport, const struct memlane_config *config,
		   struct error *error);
// No command's `done` is called.
void transport_close(struct transport *transport);

// Waits at most `wait_ms`, and deals with all that has arrived or timed out.
void transport_receive(struct transport *transport, uint64_t wait_ms);
// Sends what has been submitted, as far as the window and the sockets allow.
void transport_send(struct transport *transport);
// Does both, for at most `wait_ms`, while a server is being probed or is catching up on deletes.
void transport_recover(struct transport *transport, uint64_t wait_ms);
// When receiving or sending is next needed, whatever arrives.
uint64_t transport_due_ms(const struct transport *transport);
bool transport_owes_deletes(const struct transport *transport);

static inline struct server *transport_server(const struct transport *transport,
					      const struct endpoint *endpoint) {
	return &transport->servers[endpoint->public.index];
}

// Fails at once, with MEMLANE_UNAVAILABLE, while the server is down.
void server_submit(struct server *server, struct command *command);

// Whether it is up and has every delete that we owe it.
bool server_is_readable(const struct server *server);

// Keeps a delete until the server can take it. False if there is no room.
bool backlog_add(struct server *server, const struct keyset_entry *key, uint32_t holdoff_s);
