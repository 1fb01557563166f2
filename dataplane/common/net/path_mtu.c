// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/path_mtu.h"

_Static_assert(PATH_MTU_LIMIT > NETWORK_LIST_LIMIT, "a port's own networks always fit");

static uint32_t clamp(uint32_t bytes) {
	return MIN(MAX(bytes, IPV4_LEAST_MTU_BYTES), (uint32_t)AMPLE_MTU_BYTES);
}

void path_mtus_init(struct path_mtus *mtus, uint32_t link_bytes, const struct network_list *own) {
	*mtus = (struct path_mtus){.link_bytes = clamp(link_bytes),
				   .least_bytes = clamp(link_bytes),
				   .unlisted_bytes = AMPLE_MTU_BYTES};
	for (size_t i = 0; i < own->count; i++)
		mtus->paths[mtus->count++] = (struct path_mtu){own->networks[i], AMPLE_MTU_BYTES};
}

void path_mtus_add(struct path_mtus *mtus, const struct network *network, uint32_t bytes) {
	bytes = clamp(bytes);
	if (bytes >= mtus->link_bytes)
		return;
	mtus->least_bytes = MIN(mtus->least_bytes, bytes);
	if (mtus->count < PATH_MTU_LIMIT)
		mtus->paths[mtus->count++] = (struct path_mtu){*network, bytes};
	else
		mtus->unlisted_bytes = MIN(mtus->unlisted_bytes, bytes);
}

// The longest prefix decides. Any client behind a router may be one of the unlisted.
static uint32_t search_paths(const struct path_mtus *mtus, const struct in6_addr *client) {
	uint32_t bytes = mtus->unlisted_bytes;
	int longest_bits = -1;
	for (const struct path_mtu *path = mtus->paths; path < mtus->paths + mtus->count; path++) {
		if (!network_contains(&path->network, client))
			continue;
		int bits = network_prefix_bits(&path->network);
		if (bits < longest_bits || (bits == longest_bits && path->bytes >= bytes))
			continue;
		longest_bits = bits;
		bytes = path->bytes == AMPLE_MTU_BYTES ? path->bytes
						       : MIN(path->bytes, mtus->unlisted_bytes);
	}
	return bytes;
}

uint32_t path_mtu_to(const struct path_mtus *mtus, const struct in6_addr *client) {
	uint32_t bytes = mtus->link_bytes;
	if (UNLIKELY(mtus->least_bytes < bytes))
		bytes = MIN(bytes, search_paths(mtus, client));
	return address_is_ipv4(client) ? bytes : MAX(bytes, IPV6_LEAST_MTU_BYTES);
}
