// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a new TCP connection does before its first command: the TLS handshake, and the login. No
// command is sent meanwhile, since a server would take a `set` for an attempt to log in.

#pragma once

#include "libmemlane/transport/server.h"

#define FAULT_CLOSED "it closed the connection"
#define FAULT_NEEDS_PASSWORD "it asks for a password; give an auth-file"

// For a socket that has begun to connect. False if memory is short.
bool greeting_begin(struct server *server);

// Call it at each of the socket's events, until the state is GREETING_DONE. Returns what is wrong
// with the connection, or NULL.
const char *greeting_advance(struct server *server);

// Puts the errno of a failed send or receive into words, which outlast the connection.
const char *tcp_stream_explain_errno(struct tcp_stream *stream);
