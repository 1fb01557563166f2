// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One thread runs all of this, at start, before any other process can open the file.

#include "store/create.h"

#include "common/store/file.h"
#include "common/store/index.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <numa.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

// The store's clock starts above zero, so that a deadline can lie in the past.
#define CLOCK_START_MS 1000000
// A serial is also a lease's token, where 0 and 1 have meanings of their own.
#define FIRST_SERIAL 2
// The size of a huge page. Small pages that are to become one must start on one node.
#define INTERLEAVE_BYTES (2 * MEBIBYTE)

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

// fallocate() for a whole new file, whose pages are `block_bytes` long. Sets errno. A node is only
// preferred here: to insist on one that is full would wake the OOM killer.
static int allocate_on_nodes(const struct store_placement *placement, int descriptor,
			     uint64_t size_bytes, uint64_t block_bytes) {
	if (placement->kind == PLACEMENT_ANY)
		return fallocate(descriptor, 0, 0, (off_t)size_bytes);
	uint64_t step_bytes = MAX(block_bytes, INTERLEAVE_BYTES);
	unsigned node = placement->node;
	int status = 0;
	for (uint64_t offset = 0; offset < size_bytes && status == 0; offset += step_bytes) {
		if (placement->kind == PLACEMENT_INTERLEAVE)
			node = next_node(node);
		numa_set_preferred((int)node);
		status = fallocate(descriptor, 0, (off_t)offset,
				   (off_t)MIN(step_bytes, size_bytes - offset));
	}
	int failure = errno;
	set_mempolicy(MPOL_DEFAULT, NULL, 0);
	errno = failure;
	return status;
}

int store_bind_memory(const struct store_placement *placement, const struct store *store, bool move,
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

void store_plan_classes(const struct cache_settings *settings, uint32_t chunk_bytes[CLASS_LIMIT]) {
	uint64_t limit = store_geometry_of(settings->size_bytes).chunk_limit_bytes;
	uint64_t size = roundup(MAX(settings->smallest_chunk_bytes, CACHE_LINE_BYTES), 4);
	memset(chunk_bytes, 0, CLASS_LIMIT * sizeof(*chunk_bytes));
	unsigned number = 1;
	// Two numbers are kept back: for the largest chunk, and for chained items.
	for (; size < limit && number < CLASS_LIMIT - 2; number++) {
		chunk_bytes[number] = (uint32_t)size;
		uint64_t grown =
			(uint64_t)MIN((double)size * settings->growth_factor, (double)limit);
		size = roundup(MAX(grown, size + 1), 4);
	}
	chunk_bytes[number] = (uint32_t)limit;
}

static uint64_t available_memory_bytes(void) {
	static const char label[] = "MemAvailable:";
	uint64_t bytes = UINT64_MAX;
	FILE *file = fopen("/proc/meminfo", "re");
	if (file == NULL)
		return bytes;
	for (char line[128]; fgets(line, sizeof(line), file) != NULL;)
		if (strncmp(line, label, strlen(label)) == 0)
			bytes = strtoull(line + strlen(label), NULL, 10) * KIBIBYTE;
	fclose(file);
	return bytes;
}

// Takes all of the store's memory now, so that a shortage is an error here and not a SIGBUS later.
// `freed_bytes` are left out, because an old store will give them back.
static int allocate_space(int descriptor, const struct cache_settings *settings,
			  uint64_t freed_bytes, const char *place, struct error *error) {
	uint64_t size_bytes = settings->size_bytes;
	struct statfs filesystem = {0};
	fstatfs(descriptor, &filesystem);
	if (size_bytes % MAX((uint64_t)filesystem.f_bsize, 1) != 0)
		return error_set(error, -EINVAL,
				 "%s has pages of %llu MB; make -m a multiple of that", place,
				 (uint64_t)filesystem.f_bsize / MEBIBYTE);
	if (freed_bytes >= size_bytes)
		return 0;
	uint64_t available_bytes = available_memory_bytes();
	if (filesystem.f_type == TMPFS_MAGIC && size_bytes - freed_bytes > available_bytes)
		return error_set(error, -ENOMEM,
				 "a store of %llu MB needs more than the %llu MB of memory "
				 "available; lower -m",
				 size_bytes / MEBIBYTE, (available_bytes + freed_bytes) / MEBIBYTE);
	if (allocate_on_nodes(&settings->placement, descriptor, size_bytes - freed_bytes,
			      (uint64_t)filesystem.f_bsize) < 0)
		return error_set(
			error, -errno,
			"cannot fit a store of %llu MB in %s: %m; lower -m or make room there",
			size_bytes / MEBIBYTE, place);
	return 0;
}

static int open_private(struct store *store, const struct cache_settings *settings,
			struct error *error) {
	store->descriptor = memfd_create("memlane", MFD_CLOEXEC | MFD_HUGETLB);
	if (store->descriptor >= 0 &&
	    allocate_space(store->descriptor, settings, 0, "huge pages", error) == 0)
		return 0;
	store_close(store);
	store->descriptor = memfd_create("memlane", MFD_CLOEXEC);
	if (store->descriptor < 0)
		return error_set(error, -errno, "cannot make a private store: %m");
	return allocate_space(store->descriptor, settings, 0, "memory", error);
}

static int open_unnamed(struct store *store, const struct cache_settings *settings,
			uint64_t freed_bytes, struct error *error) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s", settings->store_path);
	const char *directory = dirname(path);
	store->descriptor = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (store->descriptor < 0 || store_take_role(store, ROLE_WRITER, true) < 0)
		return error_set(error, -errno,
				 "cannot make a store in %s: %m; choose a directory on tmpfs or "
				 "hugetlbfs that this user can write",
				 directory);
	return allocate_space(store->descriptor, settings, freed_bytes, directory, error);
}

int store_check_space(const struct store *old, const struct cache_settings *settings,
		      struct error *error) {
	struct stat file = {0};
	struct store trial = {0};
	fstat(old->descriptor, &file);
	int status = open_unnamed(&trial, settings, (uint64_t)file.st_blocks * S_BLKSIZE, error);
	store_close(&trial);
	return status;
}

int store_give_name(const struct store *store, const char *path, uid_t owner_id,
		    struct error *error) {
	// A data plane that runs as the owner may open the file as soon as it has a name.
	if (owner_id != 0 && fchown(store->descriptor, owner_id, -1) < 0)
		return error_set(error, -errno,
				 "cannot give the store to user %u: %m; start as that user",
				 owner_id);
	char source[64];
	snprintf(source, sizeof(source), "/proc/self/fd/%d", store->descriptor);
	if (linkat(AT_FDCWD, source, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0)
		return error_set(error, -errno, "cannot name the new store %s: %m%s", path,
				 errno == EEXIST ? "; another control plane is starting on it"
						 : "");
	return 0;
}

static void format_index(const struct store *store) {
	uint64_t segments =
		howmany(INDEX_FIRST_BUCKETS * sizeof(struct bucket), store_page_bytes(store));
	for (uint32_t i = 0; i < segments; i++) {
		store->directory[i] = store->geometry.first_page + i;
		store->page_table[store->directory[i]].use = PAGE_INDEX_SEGMENT;
	}
	store->header->bucket_count = INDEX_FIRST_BUCKETS;
}

static int format(struct store *store, const struct cache_settings *settings, struct error *error) {
	struct store_header *header = store->header;
	// Only pages that are present can be collapsed into huge ones.
	madvise(store->base, settings->size_bytes, MADV_POPULATE_WRITE);
	store_seek_huge_pages(store);
	if (getrandom(&store->hash_seed, sizeof(store->hash_seed), 0) < 0)
		return error_set(error, -errno, "cannot draw a hash seed: %m");
	header->identity =
		(struct store_identity){STORE_MAGIC, STORE_FORMAT_VERSION, 0, settings->size_bytes};
	header->hash_seed = store->hash_seed;
	header->clock_offset_ms = CLOCK_START_MS - clock_steady_ms();
	header->serial_high_water = FIRST_SERIAL;
	read_boot_id(header->boot_id);
	store_plan_classes(settings, header->class_chunk_bytes);
	format_index(store);
	return 0;
}

int store_create(struct store *store, const struct cache_settings *settings, struct error *error) {
	*store = (struct store){.descriptor = -1};
	if (settings->size_bytes < STORE_MINIMUM_BYTES ||
	    settings->size_bytes > STORE_LIMIT_BYTES || settings->size_bytes % MEBIBYTE != 0)
		return error_set(error, -EINVAL, "-m must be from %llu to %llu MB",
				 STORE_MINIMUM_BYTES / MEBIBYTE, STORE_LIMIT_BYTES / MEBIBYTE);
	int status = settings->store_path ? open_unnamed(store, settings, 0, error)
					  : open_private(store, settings, error);
	if (status == 0)
		status = store_map(store, settings->size_bytes, true, error);
	return status < 0 ? status : format(store, settings, error);
}
