// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// "HOST:PORT:WEIGHT", and the socket address behind it.

#pragma once

#include "base/error.h"
#include "base/span.h"

#include <netinet/in.h>

#define DEFAULT_PORT 11211
#define HOST_LIMIT_BYTES 253

// As the file spells it, which is what ketama hashes.
struct host_port {
	char host[HOST_LIMIT_BYTES + 1]; // without brackets
	uint16_t port;
	uint32_t weight;
};

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

// Reads HOST, HOST:PORT or HOST:PORT:WEIGHT. An IPv6 address is in brackets.
int host_port_parse(struct host_port *parsed, struct span text, struct error *error);

// "HOST:PORT", on the heap. NULL if memory is short.
char *host_port_format(const struct host_port *name);

int host_port_resolve(const struct host_port *name, union socket_address *address,
		      struct error *error);

// The form that an IPv6 socket takes, in which an IPv4 address is mapped.
union socket_address socket_address_widen(const union socket_address *address);

bool socket_address_equal(const union socket_address *left, const union socket_address *right);

static inline socklen_t socket_address_bytes(const union socket_address *address) {
	return address->any.sa_family == AF_INET ? sizeof(address->ipv4) : sizeof(address->ipv6);
}
