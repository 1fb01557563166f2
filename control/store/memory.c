// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/memory.h"

#include "common/store/file.h"
#include "store/crash_point.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <numa.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

// The size of a huge page. Small pages that are to become one must start on one node.
#define INTERLEAVE_BYTES (2 * MEBIBYTE)
#define EXTEND_STEP_BYTES (8 * MEBIBYTE)
#define TRUNCATE_STEP_BYTES (32 * MEBIBYTE)

int store_check_placement(const struct store_placement *placement, struct error *error) {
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

static unsigned node_of_step(const struct store_placement *placement, uint64_t step) {
	if (placement->kind == PLACEMENT_NODE)
		return placement->node;
	unsigned node = next_node(0);
	for (step %= numa_bitmask_weight(numa_all_nodes_ptr); step > 0; step--)
		node = next_node(node);
	return node;
}

static struct statfs filesystem_of(int descriptor) {
	struct statfs filesystem = {.f_bsize = 1};
	fstatfs(descriptor, &filesystem);
	return filesystem;
}

// The file's pages, or `least_bytes` if those are smaller.
static uint64_t step_bytes_of(int descriptor, uint64_t least_bytes) {
	return MAX((uint64_t)filesystem_of(descriptor).f_bsize, least_bytes);
}

// fallocate() between two offsets. Sets errno. A node is only preferred here: to insist on one that
// is full would wake the OOM killer.
static int allocate_on_nodes(const struct store_placement *placement, int descriptor,
			     uint64_t start, uint64_t end) {
	if (placement->kind == PLACEMENT_ANY)
		return fallocate(descriptor, 0, (off_t)start, (off_t)(end - start));
	uint64_t step_bytes = step_bytes_of(descriptor, INTERLEAVE_BYTES);
	int status = 0;
	for (uint64_t offset = start; offset < end && status == 0; offset += step_bytes) {
		numa_set_preferred((int)node_of_step(placement, offset / step_bytes));
		status = fallocate(descriptor, 0, (off_t)offset,
				   (off_t)MIN(step_bytes, end - offset));
	}
	int failure = errno;
	set_mempolicy(MPOL_DEFAULT, NULL, 0);
	errno = failure;
	return status;
}

static int bind_range(const struct store_placement *placement, char *start, uint64_t bytes,
		      bool move, struct error *error) {
	if (placement->kind == PLACEMENT_ANY)
		return 0;
	bool one_node = placement->kind == PLACEMENT_NODE;
	struct bitmask *nodes = numa_allocate_nodemask();
	if (one_node)
		numa_bitmask_setbit(nodes, placement->node);
	else
		copy_bitmask_to_bitmask(numa_all_nodes_ptr, nodes);
	long outcome = mbind(start, bytes, one_node ? MPOL_BIND : MPOL_INTERLEAVE, nodes->maskp,
			     nodes->size + 1, move ? MPOL_MF_MOVE | MPOL_MF_STRICT : 0);
	int failure = errno;
	numa_bitmask_free(nodes);
	if (outcome == 0)
		return 0;
	return error_set(error, -failure,
			 "cannot place the store as --store-node asks: %s; lower -m, or free "
			 "memory or huge pages on the node",
			 failure == EIO ? "it does not fit" : strerror(failure));
}

int store_bind_memory(const struct store_placement *placement, const struct store *store, bool move,
		      struct error *error) {
	return bind_range(placement, store->base, store->geometry.size_bytes, move, error);
}

// The number after `label` in a file of the kernel's, times `unit_bytes`. UINT64_MAX if unknown.
static uint64_t read_amount(const char *path, const char *label, uint64_t unit_bytes) {
	uint64_t bytes = UINT64_MAX;
	FILE *file = fopen(path, "re");
	if (file == NULL)
		return bytes;
	for (char line[128]; fgets(line, sizeof(line), file) != NULL;)
		if (strncmp(line, label, strlen(label)) == 0)
			bytes = strtoull(line + strlen(label), NULL, 10) * unit_bytes;
	fclose(file);
	return bytes;
}

static uint64_t available_memory_bytes(void) {
	return read_amount("/proc/meminfo", "MemAvailable:", KIBIBYTE);
}

// How much a file of this filesystem could grow now.
static uint64_t growth_limit_bytes(const struct statfs *filesystem) {
	uint64_t block_bytes = (uint64_t)filesystem->f_bsize;
	uint64_t bytes =
		filesystem->f_blocks != 0 ? filesystem->f_bavail * block_bytes : UINT64_MAX;
	char path[96];
	snprintf(path, sizeof(path), "/sys/kernel/mm/hugepages/hugepages-%llukB/free_hugepages",
		 block_bytes / KIBIBYTE);
	uint64_t memory_bytes = UINT64_MAX;
	if (filesystem->f_type == HUGETLBFS_MAGIC)
		memory_bytes = read_amount(path, "", block_bytes);
	else if (filesystem->f_type == TMPFS_MAGIC)
		memory_bytes = available_memory_bytes();
	return MIN(bytes, memory_bytes);
}

static int check_multiple(const struct statfs *filesystem, uint64_t size_bytes, const char *place,
			  struct error *error) {
	if (size_bytes % (uint64_t)filesystem->f_bsize == 0)
		return 0;
	return error_set(error, -EINVAL, "%s has pages of %llu MB; make -m a multiple of that",
			 place, (uint64_t)filesystem->f_bsize / MEBIBYTE);
}

int store_allocate(int descriptor, const struct cache_settings *settings, uint64_t freed_bytes,
		   const char *place, struct error *error) {
	uint64_t size_bytes = settings->size_bytes;
	struct statfs filesystem = filesystem_of(descriptor);
	int status = check_multiple(&filesystem, size_bytes, place, error);
	if (status < 0 || freed_bytes >= size_bytes)
		return status;
	uint64_t available_bytes = available_memory_bytes();
	if (filesystem.f_type == TMPFS_MAGIC && size_bytes - freed_bytes > available_bytes)
		return error_set(error, -ENOMEM,
				 "a store of %llu MB needs more than the %llu MB of memory "
				 "available; lower -m",
				 size_bytes / MEBIBYTE, (available_bytes + freed_bytes) / MEBIBYTE);
	if (allocate_on_nodes(&settings->placement, descriptor, 0, size_bytes - freed_bytes) < 0)
		return error_set(
			error, -errno,
			"cannot fit a store of %llu MB in %s: %m; lower -m or make room there",
			size_bytes / MEBIBYTE, place);
	return 0;
}

bool store_populate(const struct store *store, uint64_t start, uint64_t end) {
	// Only pages that are present can be collapsed into huge ones.
	madvise(store->base + start, end - start, MADV_POPULATE_WRITE);
	return store_seek_huge_pages(store, start, end);
}

static uint64_t file_bytes_of(const struct store *store) {
	return (uint64_t)lseek(store->descriptor, 0, SEEK_END);
}

int store_check_size(const struct store *store, uint64_t size_bytes, struct error *error) {
	struct statfs filesystem = filesystem_of(store->descriptor);
	uint64_t file_bytes = file_bytes_of(store);
	int status = check_multiple(&filesystem, size_bytes, "the store's filesystem", error);
	if (status < 0 || size_bytes <= store->geometry.size_bytes)
		return status;
	if (size_bytes > store->reserved_bytes)
		return error_set(error, -ENOMEM,
				 "the store cannot grow under a limit on address space; restart "
				 "without `ulimit -v`");
	uint64_t limit_bytes = growth_limit_bytes(&filesystem);
	if (size_bytes <= file_bytes || size_bytes - file_bytes <= limit_bytes)
		return 0;
	return error_set(
		error, -ENOMEM, "a store of %llu MB needs %llu MB more, and only %llu MB %s",
		size_bytes / MEBIBYTE, (size_bytes - file_bytes) / MEBIBYTE, limit_bytes / MEBIBYTE,
		filesystem.f_type == HUGETLBFS_MAGIC ? "of huge pages are free"
						     : "are free in memory and its filesystem");
}

// The new memory is mapped. Returns as store_extend() does.
static int prepare_range(const struct store *store, const struct cache_settings *settings,
			 uint64_t start, uint64_t end, struct error *error) {
	bool is_huge = store_populate(store, start, end);
	int status =
		bind_range(&settings->placement, store->base + start, end - start, true, error);
	if (status == 0 && settings->lock_memory && mlock(store->base + start, end - start) < 0)
		status = error_set(error, -errno, "cannot lock more memory: %m; raise `ulimit -l`");
	return status < 0 ? status : is_huge;
}

int store_extend(const struct store *store, const struct cache_settings *settings,
		 uint64_t size_bytes, struct error *error) {
	uint64_t step_bytes = step_bytes_of(store->descriptor, EXTEND_STEP_BYTES);
	uint64_t start = store->header->identity.size_bytes;
	uint64_t end = MIN(start - start % step_bytes + step_bytes, size_bytes);
	int status = allocate_on_nodes(&settings->placement, store->descriptor, start, end) < 0
			     ? -errno
			     : store_remap(store, start, end);
	if (status < 0)
		return error_set(error, status, "cannot add memory past %llu MB: %s",
				 start / MEBIBYTE, strerror(-status));
	CRASH_POINT(file_extended);
	status = prepare_range(store, settings, start, end, error);
	store->header->identity.size_bytes = end;
	return status;
}

void store_unmap_unused(const struct store *store) {
	uint64_t mapped_bytes = store->header->identity.size_bytes;
	store->header->identity.size_bytes = store->geometry.size_bytes;
	CRASH_POINT(file_unmapped);
	store_remap(store, mapped_bytes, store->geometry.size_bytes);
}

int store_truncate(const struct store *store) {
	uint64_t mapped_bytes = store->header->identity.size_bytes;
	uint64_t file_bytes = file_bytes_of(store);
	file_bytes -= MIN(file_bytes - mapped_bytes,
			  step_bytes_of(store->descriptor, TRUNCATE_STEP_BYTES));
	return ftruncate(store->descriptor, (off_t)file_bytes) < 0 ? -errno
								   : file_bytes > mapped_bytes;
}
