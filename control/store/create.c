// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Making a new store.

#include "common/store/file.h"
#include "common/store/index.h"
#include "store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

// Past zero, so that a deadline can lie in the past.
#define CLOCK_START_MS 1000000
#define FIRST_SERIAL 2

void store_plan_classes(const struct store_plan *plan, uint32_t chunk_bytes[CLASS_LIMIT]) {
	uint64_t limit = store_geometry_of(plan->size_bytes).chunk_limit_bytes;
	uint64_t size = roundup(MAX(plan->smallest_chunk_bytes, CACHE_LINE_BYTES), 4);
	memset(chunk_bytes, 0, CLASS_LIMIT * sizeof(*chunk_bytes));
	unsigned number = 1;
	// Two numbers are kept back: for the largest chunk, and for chained items.
	for (; size < limit && number < CLASS_LIMIT - 2; number++) {
		chunk_bytes[number] = (uint32_t)size;
		uint64_t grown = (uint64_t)MIN((double)size * plan->growth_factor, (double)limit);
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

// Takes all of the store's memory now, so that a shortage is an error here and no SIGBUS later.
// `freed_bytes` are left out: an old store will give them back.
static int claim_space(int descriptor, const struct store_plan *plan, uint64_t freed_bytes,
		       const char *place, struct error *error) {
	uint64_t size_bytes = plan->size_bytes;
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
	if (placement_allocate(&plan->placement, descriptor, size_bytes - freed_bytes,
			       (uint64_t)filesystem.f_bsize) < 0)
		return error_set(
			error, -errno,
			"cannot fit a store of %llu MB in %s: %m; lower -m or make room there",
			size_bytes / MEBIBYTE, place);
	return 0;
}

static int open_private(struct store *store, const struct store_plan *plan, struct error *error) {
	store->descriptor = memfd_create("memlane", MFD_CLOEXEC | MFD_HUGETLB);
	if (store->descriptor >= 0 &&
	    claim_space(store->descriptor, plan, 0, "huge pages", error) == 0)
		return 0;
	store_close(store);
	store->descriptor = memfd_create("memlane", MFD_CLOEXEC);
	if (store->descriptor < 0)
		return error_set(error, -errno, "cannot make a private store: %m");
	return claim_space(store->descriptor, plan, 0, "memory", error);
}

static int open_unnamed(struct store *store, const struct store_plan *plan, uint64_t freed_bytes,
			struct error *error) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s", plan->path);
	const char *directory = dirname(path);
	store->descriptor = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (store->descriptor < 0 || store_take_role(store, ROLE_WRITER, true) < 0)
		return error_set(error, -errno,
				 "cannot make a store in %s: %m; choose a directory on tmpfs or "
				 "hugetlbfs that this user can write",
				 directory);
	return claim_space(store->descriptor, plan, freed_bytes, directory, error);
}

int store_check_room(const struct store *old, const struct store_plan *plan, struct error *error) {
	struct stat file = {0};
	struct store trial = {0};
	fstat(old->descriptor, &file);
	int status = open_unnamed(&trial, plan, (uint64_t)file.st_blocks * S_BLKSIZE, error);
	store_close(&trial);
	return status;
}

static int give_name(const struct store *store, const char *path, struct error *error) {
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

static int format(struct store *store, const struct store_plan *plan, struct error *error) {
	struct store_header *header = store->header;
	// Only pages that are present can be collapsed into huge ones.
	madvise(store->base, plan->size_bytes, MADV_POPULATE_WRITE);
	store_seek_huge_pages(store);
	if (getrandom(&store->hash_seed, sizeof(store->hash_seed), 0) < 0)
		return error_set(error, -errno, "cannot draw a hash seed: %m");
	header->identity =
		(struct store_identity){STORE_MAGIC, STORE_FORMAT_VERSION, 0, plan->size_bytes};
	header->hash_seed = store->hash_seed;
	header->clock_offset_ms = CLOCK_START_MS - clock_steady_ms();
	header->serial_high_water = FIRST_SERIAL;
	read_boot_id(header->boot_id);
	store_plan_classes(plan, header->class_chunk_bytes);
	format_index(store);
	store_beat(store);
	return store_begin_run(store, error);
}

int store_create(struct store *store, const struct store_plan *plan, struct error *error) {
	*store = (struct store){.descriptor = -1};
	if (plan->size_bytes < STORE_MINIMUM_BYTES || plan->size_bytes > STORE_LIMIT_BYTES ||
	    plan->size_bytes % MEBIBYTE != 0)
		return error_set(error, -EINVAL, "-m must be from %llu to %llu MB",
				 STORE_MINIMUM_BYTES / MEBIBYTE, STORE_LIMIT_BYTES / MEBIBYTE);
	int status =
		plan->path ? open_unnamed(store, plan, 0, error) : open_private(store, plan, error);
	if (status == 0)
		status = store_map(store, plan->size_bytes, true, error);
	if (status == 0)
		status = format(store, plan, error);
	if (status == 0)
		status = placement_bind(&plan->placement, store, true, error);
	if (status == 0 && plan->path != NULL)
		status = give_name(store, plan->path, error);
	if (status < 0)
		store_close(store);
	return status;
}
