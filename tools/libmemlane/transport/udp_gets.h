// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Gets over UDP: the socket, the request ids, the congestion window and the timeouts. One socket
// serves all servers, so that one system call reaches them all.

#pragma once

#include "libmemlane/transport/server.h"

int udp_gets_open(struct transport *transport, struct error *error);
void udp_gets_close(struct transport *transport);

// Sends the servers' queued gets, as far as the window allows.
void udp_gets_send(struct transport *transport);
void udp_gets_handle(struct transport *transport, int socket, uint32_t epoll_events);

// When the oldest request counts as lost. NEVER_MS if there is none.
uint64_t udp_gets_due_ms(const struct transport *transport);
// Ends the gets of every lost request with MEMLANE_LOST, or moves them to TCP.
void udp_gets_expire(struct transport *transport);
