// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Taking over a store that an earlier control plane left, or giving it up.

#include "common/store/file.h"
#include "store/writer.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int store_adopt(struct store *store, const struct store_plan *plan, struct error *error) {
	int status = store_open_file(store, plan->path, ROLE_WRITER, true, error);
	if (status == 0)
		status = store_check_owner(store, plan->path, plan->owner_id, error);
	if (status < 0)
		return status;
	struct stat file = {0};
	fstat(store->descriptor, &file);
	// The last holder of the lock discarded this file after we had opened it.
	if (file.st_nlink == 0)
		return error_set(error, -EBUSY, "another control plane is starting on %s",
				 plan->path);
	if (file.st_size == 0)
		return error_set(error, -ENODATA, "%s is empty", plan->path);
	struct store_identity identity;
	status = store_identify(store, plan->path, &identity, error);
	if (status < 0)
		return status;
	if (identity.retired != 0)
		return error_set(error, -ENODATA, "the store %s was being discarded", plan->path);
	return store_map_existing(store, plan->path, identity.size_bytes, true, error);
}

// Through a mapping, since hugetlbfs takes no write().
static void mark_retired(const struct store *store) {
	struct store_identity identity = {0};
	struct stat file;
	if (pread(store->descriptor, &identity, sizeof(identity), 0) != sizeof(identity) ||
	    memcmp(identity.magic, STORE_MAGIC, sizeof(identity.magic)) != 0 ||
	    fstat(store->descriptor, &file) < 0)
		return;
	size_t bytes = (size_t)file.st_blksize;
	struct store_identity *mapped =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, store->descriptor, 0);
	if (mapped == MAP_FAILED)
		return;
	atomic_store(&mapped->retired, 1);
	munmap(mapped, bytes);
}

// Lcores must have let go before the new store takes a write (invariant 2). One that is stopped
// looks at the mark before its next burst, so this wait is only for the memory that it holds.
static void await_data_plane_exit(const struct store *store) {
	for (int waited_ms = 0; waited_ms < 2000 && store_role_is_taken(store, ROLE_DATA_PLANE);
	     waited_ms += 10)
		usleep(10000);
}

int store_discard(struct store *store, const char *path, struct error *error) {
	mark_retired(store);
	if (unlink(path) < 0)
		return error_set(error, -errno, "cannot remove the old store %s: %m", path);
	await_data_plane_exit(store);
	store_close(store);
	return 0;
}

uint64_t store_outage_ms(const struct store *store) {
	if (store_clock_is_current(store))
		return store_silence_ms(store, store_now_ms(store));
	uint64_t now_ms = clock_wall_ms();
	return now_ms - MIN(now_ms, store->header->heartbeat_wall_ms);
}

bool store_may_be_torn(const struct store *store) {
	return store->header->run.running && !store_clock_is_current(store);
}

// A file in memory needs no sync, and this then returns at once.
static int sync_front(const struct store *store, size_t bytes, struct error *error) {
	if (msync(store->base, bytes, MS_SYNC) < 0)
		return error_set(error, -errno, "cannot write the store to its disk: %m");
	return 0;
}

int store_begin_run(const struct store *store, struct error *error) {
	struct run_record *run = &store->header->run;
	if (!store_run_is_recorded(store))
		run->stock_writes = STOCK_WRITES_UNKNOWN;
	run->running = true;
	return sync_front(store, sizeof(*store->header), error);
}

int store_end_run(const struct store *store, struct error *error) {
	int status = sync_front(store, store->geometry.size_bytes, error);
	if (status < 0)
		return status;
	store->header->run.running = false;
	return sync_front(store, sizeof(*store->header), error);
}

// Their senders may have given up long ago. A write among them could undo a later delete, and a
// lease would go to nobody and hold up those who ask next.
static void drop_handoffs(const struct store *store) {
	for (uint32_t i = 0; i < store->geometry.lane_count; i++) {
		struct ring_positions *positions = &store->lanes[i].handoff_positions;
		atomic_store(&positions->consumed, atomic_load(&positions->produced));
	}
}

int store_resume(struct store *store, struct error *error) {
	struct store_header *header = store->header;
	struct stat file;
	if (fstat(store->descriptor, &file) < 0 ||
	    ((file.st_mode & S_IRWXO) && fchmod(store->descriptor, 0600) < 0))
		return error_set(error, -errno,
				 "any user can open the store, and its mode cannot be changed: %m; "
				 "make it 0600 or 0660");
	int status = store_begin_run(store, error);
	if (status < 0)
		return status;
	if (!store_clock_is_current(store)) {
		header->clock_offset_ms =
			header->heartbeat_ms + store_outage_ms(store) - clock_steady_ms();
		read_boot_id(header->boot_id);
	}
	drop_handoffs(store);
	store_seek_huge_pages(store);
	return 0;
}

void store_beat(const struct store *store) {
	atomic_store_explicit(&store->header->heartbeat_wall_ms, clock_wall_ms(),
			      memory_order_relaxed);
	uint64_t now_ms = store_now_ms(store);
	store->header->run.heartbeat_ms = now_ms;
	store->header->heartbeat_ms = now_ms;
}
