// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the parts of the transport ask of each other.

#pragma once

#include "libmemlane/transport/transport.h"

// server.c
void server_init(struct server *server, struct transport *transport,
		 const struct endpoint *endpoint);
void server_activate(struct server *server);
// Does what is pending or due. False once nothing more will be.
bool server_work(struct server *server);
uint64_t server_due_ms(const struct server *server);
void server_fail_commands(struct server *server, struct command_list *commands);
void server_note_answer(struct server *server);
// True if this failure has tipped the server into being down.
bool server_note_failure(struct server *server, const char *cause);
// For a failure that leaves no doubt.
void server_mark_down(struct server *server, const char *cause);

// stream.c
void stream_init(struct stream *stream);
void stream_close(struct server *server);
void stream_submit(struct server *server, struct command *command);
void stream_send(struct server *server);
void stream_handle(struct server *server, uint32_t events);
void stream_expire(struct server *server);
uint64_t stream_due_ms(const struct server *server);

// backlog.c
void backlog_replay(struct server *server);
void backlog_free(struct server *server);
// Whether every delete that the server misses is sent again, or made up for by a flush.
bool backlog_misses_nothing(const struct server *server);

static inline bool backlog_is_empty(const struct backlog *backlog) {
	return TAILQ_EMPTY(&backlog->waiting) && backlog->in_flight == 0 && !backlog->owes_flush;
}

// datagrams.c
int datagrams_open(struct transport *transport, struct error *error);
void datagrams_close(struct transport *transport);
void datagrams_submit(struct server *server, struct command *command);
// Moves the gets that have not left yet to the end of `commands`.
void datagrams_withdraw(struct server *server, struct command_list *commands);
void datagrams_send(struct transport *transport);
void datagrams_handle(struct transport *transport, int socket, uint32_t events);
void datagrams_expire(struct transport *transport);
uint64_t datagrams_due_ms(const struct transport *transport);

// An epoll event names a stream by its server's index, and a UDP socket by this plus its
// descriptor.
#define EVENT_DATAGRAMS (1ULL << 32)

// NULL if the list is empty.
static inline struct command *command_pop(struct command_list *commands) {
	struct command *command = TAILQ_FIRST(commands);
	if (command != NULL)
		TAILQ_REMOVE(commands, command, link);
	return command;
}
