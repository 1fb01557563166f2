// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Which queue a NIC gives a UDP flow: the Toeplitz hash of its addresses and ports, looked up in a
// table that names the queues in turn.

#pragma once

#include "common/net/packet.h"

// Enough for an IPv6 flow. A NIC with a longer key uses no more of it.
#define RSS_KEY_BYTES 40
// The key of Microsoft's specification of RSS, which many drivers start with.
#define RSS_USUAL_KEY \
	"6d5a56da255b0ec24167253d43a38fb0d0ca2bcbae7b30b477cb2da38030f20c6a42b73bbeac01fa"

struct rss_key {
	uint8_t bytes[RSS_KEY_BYTES];
};

// Reads hexadecimal, with or without the colons that `ethtool -x` prints.
int rss_key_parse(struct rss_key *key, const char *text, struct error *error);

uint32_t rss_hash(const struct rss_key *key, const struct endpoint *source,
		  const struct endpoint *destination);

// Picks `count` source ports from the source's on, so that the port at position i reaches the queue
// i % queue_count. They are in network order.
int rss_pick_ports(const struct rss_key *key, struct endpoint source, const struct endpoint *target,
		   unsigned queue_count, uint16_t *ports, unsigned count, struct error *error);
