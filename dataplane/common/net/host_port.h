// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// HOST:PORT as people write it, and the socket address that it names.

#pragma once

#include "common/base/error.h"
#include "common/base/span.h"

#include <netinet/in.h>

#define HOST_LIMIT_BYTES 255
#define HOST_ADDRESS_LIMIT 64
#define MEMCACHED_PORT 11211

struct host_port {
	char host[HOST_LIMIT_BYTES + 1]; // a name or an address, without brackets
	uint16_t port;
};

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

// Takes HOST, HOST:PORT, [IPV6] or [IPV6]:PORT off the front of `rest`, up to a further colon.
bool host_port_take(struct host_port *parsed, struct span *rest, uint16_t default_port);

// The same for a whole text, which may also be an IPv6 address without brackets.
bool host_port_parse(struct host_port *parsed, struct span text, uint16_t default_port);

// "HOST:PORT" or "[IPV6]:PORT", from malloc(). NULL if memory is short.
char *host_port_format(const struct host_port *name);

// Finds the addresses in the resolver's order. Returns their number, or a negative errno.
int host_port_resolve_all(const struct host_port *name,
			  union socket_address addresses[HOST_ADDRESS_LIMIT], struct error *error);

// Finds one address, and of a name with both families the IPv4 one.
int host_port_resolve(const struct host_port *name, union socket_address *address,
		      struct error *error);

// Reads PORT, which means loopback, IPV4:PORT or [IPV6]:PORT. No name is resolved.
bool socket_address_parse(union socket_address *address, const char *text);

static inline socklen_t socket_address_bytes(const union socket_address *address) {
	return address->any.sa_family == AF_INET ? sizeof(address->ipv4) : sizeof(address->ipv6);
}

// An IPv4 address as an IPv6 socket sees it.
union socket_address socket_address_widen(const union socket_address *address);
bool socket_address_equal(const union socket_address *left, const union socket_address *right);
