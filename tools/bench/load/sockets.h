// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A load's two transports through the kernel. Each ends with its own close().

#pragma once

#include "bench/load/load.h"

// Successive bursts leave from different ones of `port_count` sockets.
int udp_transport_open(const char *server, unsigned port_count, struct transport **transport,
		       struct error *error);
int tcp_transport_open(const char *server, struct transport **transport, struct error *error);

// Raises the process's limit on open descriptors as far as it may go.
void sockets_allow_many(void);
