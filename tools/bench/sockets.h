// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A load's transports through the kernel.

#pragma once

#include "bench/load.h"

#include <poll.h>

int udp_transport_open(const char *server, struct transport **transport, struct error *error);
int tcp_transport_open(const char *server, struct transport **transport, struct error *error);

// `timeout_ns` is under a second.
static inline void socket_wait(int socket, short events, uint64_t timeout_ns) {
	ppoll(&(struct pollfd){.fd = socket, .events = events}, 1,
	      &(struct timespec){.tv_nsec = (long)timeout_ns}, NULL);
}
