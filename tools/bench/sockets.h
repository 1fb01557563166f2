// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A load's transports through the kernel.

#pragma once

#include "bench/load.h"

#include <poll.h>
#include <sys/resource.h>

// Bursts leave from each of `port_count` sockets in turn.
int udp_transport_open(const char *server, unsigned port_count, struct transport **transport,
		       struct error *error);
int tcp_transport_open(const char *server, struct transport **transport, struct error *error);

// Raises the process's limit on descriptors as far as it may go.
static inline void sockets_allow_many(void) {
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

// `timeout_ns` is under a second.
static inline void socket_wait(int socket, short events, uint64_t timeout_ns) {
	ppoll(&(struct pollfd){.fd = socket, .events = events}, 1,
	      &(struct timespec){.tv_nsec = (long)timeout_ns}, NULL);
}
