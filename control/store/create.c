// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One thread runs all of this, at start, before any other process can open the file.

#include "store/create.h"

#include "common/store/file.h"
#include "common/store/index.h"
#include "store/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

// The store's clock starts above zero, so that a deadline can lie in the past.
#define CLOCK_START_MS 1000000

void store_plan_classes(const struct store *store, const struct cache_settings *settings,
			uint32_t chunk_bytes[CLASS_LIMIT]) {
	uint64_t limit = store->geometry.chunk_limit_bytes;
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

static int open_private(struct store *store, const struct cache_settings *settings,
			struct error *error) {
	store->descriptor = memfd_create("memlane", MFD_CLOEXEC | MFD_HUGETLB);
	if (store->descriptor >= 0 &&
	    store_allocate(store->descriptor, settings, 0, "huge pages", error) == 0)
		return 0;
	store_close(store);
	store->descriptor = memfd_create("memlane", MFD_CLOEXEC);
	if (store->descriptor < 0)
		return error_set(error, -errno, "cannot make a private store: %m");
	return store_allocate(store->descriptor, settings, 0, "memory", error);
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
	return store_allocate(store->descriptor, settings, freed_bytes, directory, error);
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
	store_populate(store, 0, settings->size_bytes);
	if (getrandom(&store->hash_seed, sizeof(store->hash_seed), 0) < 0)
		return error_set(error, -errno, "cannot draw a hash seed: %m");
	header->identity =
		(struct store_identity){STORE_MAGIC, STORE_FORMAT_VERSION, 0, settings->size_bytes};
	header->layouts[0] = layout_of_new_store(settings->size_bytes);
	header->lane_limit = header->layouts[0].lane_count;
	store_use_layout(store, &header->layouts[0]);
	header->hash_seed = store->hash_seed;
	header->clock_offset_ms = CLOCK_START_MS - clock_steady_ms();
	header->serial_high_water = FIRST_SERIAL;
	read_boot_id(header->boot_id);
	store_plan_classes(store, settings, header->class_chunk_bytes);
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
	return status != 0 ? status : format(store, settings, error);
}
