// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The client that a request or a connection came from, as logs, `watch` and `stats` name it.

#pragma once

#include <arpa/inet.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>

enum peer_transport {
	PEER_UNIX,
	PEER_TCP,
	PEER_UDP,
};

enum close_reason {
	CLOSE_NORMAL,
	CLOSE_ERROR,
	CLOSE_IDLE_TIMEOUT,
};

struct peer {
	struct in6_addr address; // IPv4 is mapped into IPv6
	int32_t descriptor; // of a connection; 0 for a datagram
	uint16_t port; // in network order
	uint8_t transport; // an enum peer_transport
};

struct peer_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

static inline struct peer peer_of_datagram(struct in6_addr address, uint16_t port) {
	return (struct peer){address, .port = port, .transport = PEER_UDP};
}

// A TCP client that has reset its connection already has no address any more, and is "::".
static inline struct peer peer_of_socket(int descriptor) {
	union {
		struct sockaddr any;
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} name = {.ipv6.sin6_family = AF_INET6};
	getpeername(descriptor, &name.any, &(socklen_t){sizeof(name)});
	if (name.any.sa_family == AF_INET6)
		return (struct peer){name.ipv6.sin6_addr, descriptor, name.ipv6.sin6_port,
				     PEER_TCP};
	if (name.any.sa_family != AF_INET)
		return (struct peer){.descriptor = descriptor, .transport = PEER_UNIX};
	struct in6_addr mapped = {.s6_addr32 = {0, 0, htonl(0xffff), name.ipv4.sin_addr.s_addr}};
	return (struct peer){mapped, descriptor, name.ipv4.sin_port, PEER_TCP};
}

// "10.0.0.7", "fd00::7" or "unix".
static inline struct peer_text peer_format_host(const struct peer *peer) {
	struct peer_text host = {"unix"};
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&peer->address);
	if (peer->transport != PEER_UNIX)
		inet_ntop(is_ipv4 ? AF_INET : AF_INET6, &peer->address.s6_addr32[is_ipv4 ? 3 : 0],
			  host.text, sizeof(host.text));
	return host;
}

// "10.0.0.7:5123", "[fd00::7]:5123" or "unix".
static inline struct peer_text peer_format(const struct peer *peer) {
	struct peer_text host = peer_format_host(peer);
	if (peer->transport == PEER_UNIX)
		return host;
	struct peer_text whole;
	snprintf(whole.text, sizeof(whole.text),
		 IN6_IS_ADDR_V4MAPPED(&peer->address) ? "%.*s:%u" : "[%.*s]:%u", INET6_ADDRSTRLEN,
		 host.text, ntohs(peer->port));
	return whole;
}
