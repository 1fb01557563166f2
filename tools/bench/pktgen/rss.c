// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/pktgen/rss.h"

#include "common/base/buffer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

// With a power of two of queues, any size of table gives the same answer.
#define TABLE_ENTRIES 128

int rss_key_parse(struct rss_key *key, const char *text, struct error *error) {
	for (size_t i = 0; i < RSS_KEY_BYTES; i++, text += 2) {
		text += i > 0 && *text == ':';
		if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]))
			return error_set(error, -EINVAL,
					 "--rss-key takes %d or more bytes in hexadecimal, as "
					 "`ethtool -x` prints",
					 RSS_KEY_BYTES);
		key->bytes[i] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
	}
	return 0;
}

static void append_address(struct buffer *tuple, const struct in6_addr *address) {
	struct span whole = {(const char *)address, sizeof(*address)};
	buffer_append(
		tuple,
		span_skip(whole, address_is_ipv4(address) ? whole.length - sizeof(in_addr_t) : 0));
}

uint32_t rss_hash(const struct rss_key *key, const struct endpoint *source,
		  const struct endpoint *destination) {
	char storage[RSS_KEY_BYTES];
	struct buffer tuple = buffer_fixed(storage, sizeof(storage));
	append_address(&tuple, &source->address);
	append_address(&tuple, &destination->address);
	uint16_t ports[] = {source->port, destination->port};
	buffer_append(&tuple, (struct span){(const char *)ports, sizeof(ports)});
	uint32_t hash = 0, window;
	memcpy(&window, key->bytes, sizeof(window));
	window = ntohl(window);
	for (size_t bit = 0; bit < 8 * tuple.length; bit++) {
		if ((uint8_t)storage[bit / 8] >> (7 - bit % 8) & 1)
			hash ^= window;
		window = window << 1 | (key->bytes[sizeof(window) + bit / 8] >> (7 - bit % 8) & 1);
	}
	return hash;
}

int rss_pick_ports(const struct rss_key *key, struct endpoint source, const struct endpoint *target,
		   unsigned queue_count, uint16_t *ports, unsigned count, struct error *error) {
	unsigned next[TABLE_ENTRIES], picked = 0;
	for (unsigned queue = 0; queue < TABLE_ENTRIES; queue++)
		next[queue] = queue;
	for (unsigned port = ntohs(source.port); port <= UINT16_MAX && picked < count; port++) {
		source.port = htons((uint16_t)port);
		unsigned *place =
			&next[rss_hash(key, &source, target) % TABLE_ENTRIES % queue_count];
		if (*place < count) {
			ports[*place] = source.port;
			*place += queue_count;
			picked++;
		}
	}
	if (picked < count)
		return error_set(error, -ERANGE,
				 "no source ports reach all %u queues; check --rss-key",
				 queue_count);
	return 0;
}
