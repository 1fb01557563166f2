// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The listening sockets: TCP and UDP, or one Unix socket. A socket that the supervisor has kept
// from the last run is used again, so that the clients in its queue are not lost.

#pragma once

#include "common/config/serving_settings.h"
#include "common/net/host_port.h"
#include "common/net/network.h"

#include <sys/socket.h>
#include <sys/un.h>

#define LISTENER_LIMIT 128

union ip_or_unix_address {
	struct sockaddr any;
	union socket_address ip;
	struct sockaddr_un local;
};

struct listener {
	int descriptor;
	int type; // SOCK_STREAM or SOCK_DGRAM
	enum listen_tls tls;
	bool is_inherited; // from the last run
	union ip_or_unix_address address;
};

// Zero it to start. It does not change once it is open.
struct listeners {
	// The control plane sets these two before it opens the sockets.
	struct udp_ports {
		uint64_t first; // 0 for none
		uint64_t count;
	} udp;
	struct network_list dataplane_addresses; // which may not exist yet

	size_t count;
	struct listener sockets[LISTENER_LIMIT];
	char *unix_path; // absolute; NULL unless we made the socket's file
};

// End with listeners_close(), also after a failure.
int listeners_open(struct listeners *listeners, const struct serving_settings *settings,
		   struct error *error);
// Has the supervisor keep the sockets open, so that clients queue between this run and the next.
void listeners_keep(const struct listeners *listeners);
// A number that is the same in two runs only if they had the very same stream sockets: the sum of
// their inode numbers.
uint64_t listeners_id(const struct listeners *listeners, bool inherited_only);
void listeners_close(struct listeners *listeners);

// The choice of the listener that a connection was made to, or LISTEN_AS_SET if that is gone.
enum listen_tls listeners_tls_of(const struct listeners *listeners, int connection);

// Adds the networks that the UDP sockets are on.
int listeners_udp_networks(const struct listeners *listeners, struct network_list *networks,
			   struct error *error);

// The UDP socket that can send from this address and port, or NULL.
const struct listener *listeners_find_udp(const struct listeners *listeners,
					  const struct in6_addr *address, in_port_t port);

// In network order. IPv4 and IPv6 keep the port at the same offset.
static inline in_port_t socket_address_port(const union socket_address *address) {
	return address->ipv4.sin_port;
}

bool socket_address_is_wildcard(const union socket_address *address);

struct socket_name {
	char text[sizeof("unix:") + sizeof(struct sockaddr_un)];
};

// As memcached writes it: tcp:127.0.0.1:11211, udp6:[::1]:11211 or unix:/run/socket.
struct socket_name socket_name_of(const union ip_or_unix_address *address, int type);
