// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Addresses and networks of both families. An IPv4 address is held mapped into IPv6.

#pragma once

#include "common/base/block.h"
#include "common/base/error.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define NETWORK_LIST_LIMIT 256

// The address keeps its host bits, so that one value can name a host and its network.
struct network {
	struct in6_addr address;
	struct in6_addr mask;
};

struct network_list {
	size_t count;
	struct network networks[NETWORK_LIST_LIMIT];
};

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

static inline struct in6_addr address_from_ipv4(in_addr_t ipv4) {
	return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), ipv4}};
}

static inline bool address_is_ipv4(const struct in6_addr *address) {
	return IN6_IS_ADDR_V4MAPPED(address);
}

static inline bool address_equal(const struct in6_addr *left, const struct in6_addr *right) {
	return memcmp(left, right, sizeof(*left)) == 0;
}

// `socket_address` is of the family AF_INET or AF_INET6.
struct in6_addr address_from_socket(const struct sockaddr *socket_address);
struct address_text address_format(const struct in6_addr *address);

// `bits` counts within the address's own family, as in 10.0.0.0/8.
struct network network_of_prefix(struct in6_addr address, unsigned bits);

static inline int network_prefix_bits(const struct network *network) {
	int bits = 0;
	for (size_t i = address_is_ipv4(&network->address) ? 3 : 0; i < 4; i++)
		bits += __builtin_popcount(network->mask.s6_addr32[i]);
	return bits;
}

static inline bool network_contains(const struct network *network, const struct in6_addr *address) {
	byte_block difference = block_at(address, 0) ^ block_at(&network->address, 0);
	return block_is_zero(difference & block_at(&network->mask, 0)) &&
	       address_is_ipv4(address) == address_is_ipv4(&network->address);
}

static inline bool network_list_contains(const struct network_list *list,
					 const struct in6_addr *address) {
	for (size_t i = 0; i < list->count; i++)
		if (network_contains(&list->networks[i], address))
			return true;
	return false;
}

// Whether this very address is listed, whatever its network.
static inline bool network_list_has_address(const struct network_list *list,
					    const struct in6_addr *address) {
	for (size_t i = 0; i < list->count; i++)
		if (address_equal(&list->networks[i].address, address))
			return true;
	return false;
}

// Adds it unless it is there.
int network_list_add(struct network_list *list, struct network network, struct error *error);

// Adds "10.0.0.0/8", "fd00::/64" or a single address, or several of them between commas.
int network_list_parse(struct network_list *list, const char *text, struct error *error);

// A bare address is a network of one host. On a port it would have no route to any client, and
// admit none, so this refuses it.
int network_list_parse_with_bits(struct network_list *list, const char *text, struct error *error);

// Adds the addresses of an interface, but for link-local ones; or of all, if `name` is NULL.
int network_list_add_interface(struct network_list *list, const char *name, struct error *error);

// Adds this host's networks that hold `address`, or all of them for 0.0.0.0 and ::.
int network_list_add_around(struct network_list *list, const struct in6_addr *address,
			    struct error *error);

// Adds the broadcast address of each IPv4 network in `networks` that has one.
void network_list_add_broadcasts(struct network_list *list, const struct network_list *networks);
