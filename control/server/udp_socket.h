// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The UDP socket path: the requests that the control plane answers, from its ordinary UDP sockets.
//
// They come in two ways. Workers read the datagrams that reach those sockets, which is all of them
// when there is no data plane. And the hand-off thread takes the requests that an lcore could not
// answer because they need a write. The two are counted apart, and apart from the lcores' answers,
// so that a slow path cannot pass for the fast one.

#pragma once

#include "server/server.h"

// One thread's session and buffers for UDP. No other thread touches them.
struct udp_socket_path;

// Call it on the worker. NULL if memory is short.
struct udp_socket_path *udp_socket_path_create(const struct server_thread *thread);
void udp_socket_path_destroy(struct udp_socket_path *path);

// Answers one batch of the datagrams that wait in the listener's socket.
void udp_socket_serve(struct udp_socket_path *path, const struct listener *listener);

// The hand-off thread.
int udp_socket_run_handoffs(struct server_thread *thread);
