// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The TCP connection to one server or router. It opens with `version`, whose answer tells the
// peer's dialect, and then pipelines commands.
//
// Ahead of `version`, a server is sent a promise if we replay the deletes that it misses. memlane
// then keeps its cache through a crash, where another client would make it start empty. The promise
// must be the first line, because memlane also reads it from the connections that were made while
// it was away.

#pragma once

#include "libmemlane/transport/server.h"

// Connects if need be, and writes as many of the unsent commands as the socket takes.
void tcp_stream_send(struct server *server);
void tcp_stream_handle(struct server *server, uint32_t epoll_events);
// For an event of the lingering connection.
void tcp_stream_handle_lingering(struct server *server);

// When the peer will have owed an answer, or the end of a lingering connection, for too long.
uint64_t tcp_stream_due_ms(const struct server *server);
// Takes the server down, or gives that connection up, if that time has come.
void tcp_stream_expire(struct server *server);

// Leaves the commands in their lists.
void tcp_stream_close(struct server *server);
