// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The longest IP packet that reaches each client of a port.

#pragma once

#include "common/net/datagram.h"
#include "common/net/packet.h"

// With this MTU or more, no datagram of ours needs fragments in either family.
#define AMPLE_MTU_BYTES (PACKET_HEADERS_LIMIT_BYTES - ETH_HLEN + DATAGRAM_LIMIT_BYTES)
#define IPV4_LEAST_MTU_BYTES 68
#define IPV6_LEAST_MTU_BYTES 1280
#define PATH_MTU_LIMIT 512

struct path_mtu {
	struct network network;
	uint32_t bytes;
};

// It has no padding, so memcmp() compares two of them. No figure is above AMPLE_MTU_BYTES.
struct path_mtus {
	uint32_t link_bytes;
	uint32_t least_bytes; // of the link and all paths
	uint32_t unlisted_bytes; // the least of the paths that found the table full
	uint32_t count;
	struct path_mtu paths[PATH_MTU_LIMIT];
};

// Clients on the `own` networks are reached without a router, so a default route's MTU spares them.
void path_mtus_init(struct path_mtus *mtus, uint32_t link_bytes, const struct network_list *own);

// Adds a route's MTU, or one that a router has reported for a host. The least MTU of those that do
// not fit in the table applies to every client behind a router, which may fragment a reply
// needlessly but never loses one.
void path_mtus_add(struct path_mtus *mtus, const struct network *network, uint32_t bytes);

uint32_t path_mtu_to(const struct path_mtus *mtus, const struct in6_addr *client);

// A reply with no more text than this is one packet on every path.
static inline size_t path_mtus_safe_text_bytes(const struct path_mtus *mtus) {
	return mtus->least_bytes - (AMPLE_MTU_BYTES - DATAGRAM_BODY_BYTES);
}
