// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/placement.h"

#include <errno.h>
#include <fcntl.h>
#include <numa.h>
#include <numaif.h>

// Small pages that are to become one huge page must start on one node.
#define STRIPE_BYTES (2 * MEBIBYTE)

int placement_check(const struct store_placement *placement, struct error *error) {
	if (placement->kind == PLACEMENT_ANY)
		return 0;
	if (numa_available() < 0)
		return error_set(error, -ENOSYS,
				 "NUMA is not available: %m; leave out --store-node");
	if (placement->kind == PLACEMENT_NODE &&
	    !numa_bitmask_isbitset(numa_all_nodes_ptr, placement->node))
		return error_set(error, -EINVAL,
				 "this process has no memory on node %u; give --store-node one "
				 "that lscpu lists",
				 placement->node);
	return 0;
}

static unsigned next_node(unsigned node) {
	do
		node = (node + 1) % ((unsigned)numa_max_node() + 1);
	while (!numa_bitmask_isbitset(numa_all_nodes_ptr, node));
	return node;
}

// A node is only preferred here: to insist on one that is full would wake the OOM killer.
int placement_allocate(const struct store_placement *placement, int descriptor, uint64_t size_bytes,
		       uint64_t block_bytes) {
	if (placement->kind == PLACEMENT_ANY)
		return fallocate(descriptor, 0, 0, (off_t)size_bytes);
	uint64_t stripe_bytes = MAX(block_bytes, STRIPE_BYTES);
	unsigned node = placement->node;
	int status = 0;
	for (uint64_t offset = 0; offset < size_bytes && status == 0; offset += stripe_bytes) {
		if (placement->kind == PLACEMENT_INTERLEAVE)
			node = next_node(node);
		numa_set_preferred((int)node);
		status = fallocate(descriptor, 0, (off_t)offset,
				   (off_t)MIN(stripe_bytes, size_bytes - offset));
	}
	int failure = errno;
	set_mempolicy(MPOL_DEFAULT, NULL, 0);
	errno = failure;
	return status;
}

int placement_bind(const struct store_placement *placement, const struct store *store, bool move,
		   struct error *error) {
	if (placement->kind == PLACEMENT_ANY)
		return 0;
	bool one_node = placement->kind == PLACEMENT_NODE;
	struct bitmask *nodes = numa_allocate_nodemask();
	if (one_node)
		numa_bitmask_setbit(nodes, placement->node);
	else
		copy_bitmask_to_bitmask(numa_all_nodes_ptr, nodes);
	long outcome = mbind(store->base, store->geometry.size_bytes,
			     one_node ? MPOL_BIND : MPOL_INTERLEAVE, nodes->maskp, nodes->size + 1,
			     move ? MPOL_MF_MOVE | MPOL_MF_STRICT : 0);
	int failure = errno;
	numa_bitmask_free(nodes);
	if (outcome == 0)
		return 0;
	return error_set(error, -failure,
			 "cannot place the store as --store-node asks: %s; lower -m, or free "
			 "memory or huge pages on the node",
			 failure == EIO ? "it does not fit" : strerror(failure));
}
