// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The main thread runs all of this, except that the thread that ticks writes the heartbeat. The
// file's ROLE_WRITER lock keeps other control planes out.
//
// A step of adoption fails with -ENODATA if the file is to be replaced without asking, and with
// -EUCLEAN if only --discard-store may replace it. After either, the file is still open and locked.

#include "store/writer.h"

#include "common/base/log.h"
#include "common/store/file.h"
#include "store/create.h"
#include "store/memory.h"
#include "store/migration.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void store_heartbeat(const struct store *store) {
	atomic_store_explicit(&store->header->heartbeat_wall_ms, clock_wall_ms(),
			      memory_order_relaxed);
	uint64_t now_ms = store_now_ms(store);
	store->header->run.heartbeat_ms = now_ms;
	store->header->heartbeat_ms = now_ms;
}

// A file in memory needs no sync, and this then returns at once.
static int sync_front(const struct store *store, size_t bytes, struct error *error) {
	if (msync(store->base, bytes, MS_SYNC) < 0)
		return error_set(error, -errno, "cannot write the store to its disk: %m");
	return 0;
}

static int begin_run(const struct store *store, struct error *error) {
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

// Maps the file, whatever its size, and changes nothing in it.
static int open_existing(struct store *store, const struct cache_settings *settings,
			 struct error *error) {
	int status = store_open_file(store, settings->store_path, ROLE_WRITER, true, error);
	if (status == 0)
		status = store_check_owner(store, settings->store_path, settings->owner_id, error);
	if (status < 0)
		return status;
	struct stat file = {0};
	fstat(store->descriptor, &file);
	// The last holder of the lock discarded this file after we had opened it.
	if (file.st_nlink == 0)
		return error_set(error, -EBUSY, "another control plane is starting on %s",
				 settings->store_path);
	if (file.st_size == 0)
		return error_set(error, -ENODATA, "%s is empty", settings->store_path);
	struct store_identity identity;
	status = store_identify(store, settings->store_path, &identity, error);
	if (status < 0)
		return status;
	if (identity.retired != STORE_IN_USE && identity.retired != STORE_MIGRATING)
		return error_set(error, -ENODATA, "the store %s was being discarded",
				 settings->store_path);
	return store_map_existing(store, settings->store_path, identity.size_bytes, true, error);
}

// How long the store has had no control plane, even across a reboot.
static uint64_t store_outage_ms(const struct store *store) {
	if (store_clock_is_current(store))
		return store_silence_ms(store, store_now_ms(store));
	uint64_t now_ms = clock_wall_ms();
	return now_ms - MIN(now_ms, store->header->heartbeat_wall_ms);
}

// Fails if the outage has made the store's values untrustworthy.
static int check_outage(const struct store *store, const struct cache_settings *settings,
			uint64_t outage_ms, struct error *error) {
	// If the machine restarted in the middle of a run, only some pages reached the disk.
	if (store->header->run.running && !store_clock_is_current(store))
		return error_set(error, -ENODATA,
				 "the machine restarted while %s was in use, so it may be torn",
				 settings->store_path);
	if (outage_is_too_long(settings, outage_ms))
		return error_set(error, -ENODATA,
				 "an outage of %.1f s is longer than --cold-after allows",
				 (double)outage_ms / 1000);
	if (settings->cold_after_lost_delete && store_run_is_recorded(store) &&
	    store->header->run.stock_writes != STOCK_WRITES_NONE &&
	    settings->suspended_store_id != store->hash_seed)
		return error_set(error, -ENODATA,
				 "the last control plane did not hand its connections over, and "
				 "clients that do not replay deletes may have lost some");
	return 0;
}

// For a store whose contents are to be dropped. A size that cannot be had must not keep the server
// from starting, so the new store then has the size of the old one.
static void choose_new_size(const struct store *store, struct cache_settings *settings) {
	struct error obstacle;
	if (store->geometry.size_bytes == settings->size_bytes ||
	    store_check_space(store, settings, &obstacle) == 0)
		return;
	log_warning("the store %s stays at %llu MB, although -m asks for %llu: %s",
		    settings->store_path, store->geometry.size_bytes / MEBIBYTE,
		    settings->size_bytes / MEBIBYTE, obstacle.text);
	cache_settings_take_size(settings, store->geometry.size_bytes);
}

// A resize keeps the size of the pages. So a new store takes the place of one that has never held
// an item, or of one whose pages are too large for -m if its contents may be dropped.
static int check_size(const struct store *store, const struct cache_settings *settings,
		      struct error *error) {
	if (store->geometry.size_bytes == settings->size_bytes)
		return 0;
	bool is_unused = store->header->serial_high_water == FIRST_SERIAL;
	bool is_too_coarse =
		settings->size_bytes >> store->geometry.page_shift < STORE_FEWEST_PAGES;
	if (!(is_unused || (is_too_coarse && settings->discard_unusable)) ||
	    store_check_space(store, settings, error) < 0)
		return 0;
	return error_set(error, -ENODATA, "the store %s has %llu MB %s, and -m asks for %llu",
			 settings->store_path, store->geometry.size_bytes / MEBIBYTE,
			 is_unused ? "and no items" : "in pages that are too large",
			 settings->size_bytes / MEBIBYTE);
}

static int verify_adopted(struct store *store, const struct cache_settings *settings,
			  struct startup *startup, struct error *error) {
	struct verification *verification = &startup->verification;
	uint64_t limit_bytes = settings->rebuild_first_limit_bytes;
	startup->may_rebuild_later = limit_bytes != 0 && store->geometry.size_bytes > limit_bytes &&
				     !store_is_suspect(store);
	struct error cause;
	int status = startup->may_rebuild_later
			     ? verify_start(verification, store, &cause)
			     : verify_run(verification, store,
					  (unsigned)sysconf(_SC_NPROCESSORS_ONLN), &cause);
	if (status == 0 && verify_damage(&verification->report) > 0)
		status = error_set(&cause, -EUCLEAN, "memlane fsck lists %" PRIu64 " faults",
				   verify_damage(&verification->report));
	if (status == -EUCLEAN)
		return error_set(error, status, "the store %s is damaged: %s", settings->store_path,
				 cause.text);
	*error = status < 0 ? cause : *error;
	return status;
}

static void warn_of_other_classes(const struct store *store,
				  const struct cache_settings *settings) {
	uint32_t chunk_bytes[CLASS_LIMIT];
	store_plan_classes(store, settings, chunk_bytes);
	if (memcmp(chunk_bytes, store->header->class_chunk_bytes, sizeof(chunk_bytes)) != 0)
		log_warning("the store keeps the size classes that it was made with; -f and -n "
			    "apply once it is removed");
}

// Drops the requests that lcores handed off during the outage, whose senders may have given up long
// ago. A write among them could undo a later delete, and a lease would go to nobody and hold up
// those who ask next.
static void drop_handoffs(const struct store *store) {
	for (uint32_t i = 0; i < store->geometry.lane_count; i++) {
		struct ring_positions *positions = &store->lanes[i].handoff_positions;
		atomic_store(&positions->consumed, atomic_load(&positions->produced));
	}
}

// The first changes to an adopted store: other users are shut out, and after a reboot its clock is
// set to carry on from where it stopped.
static int resume(struct store *store, struct error *error) {
	struct store_header *header = store->header;
	struct stat file;
	if (fstat(store->descriptor, &file) < 0 ||
	    ((file.st_mode & S_IRWXO) && fchmod(store->descriptor, 0600) < 0))
		return error_set(error, -errno,
				 "any user can open the store, and its mode cannot be changed: %m; "
				 "make it 0600 or 0660");
	int status = begin_run(store, error);
	if (status < 0)
		return status;
	if (!store_clock_is_current(store)) {
		header->clock_offset_ms =
			header->heartbeat_ms + store_outage_ms(store) - clock_steady_ms();
		read_boot_id(header->boot_id);
	}
	header->lane_limit = store->geometry.lane_count;
	if (header->lanes_claimed > header->lane_limit &&
	    !store_role_is_taken(store, ROLE_DATA_PLANE))
		header->lanes_claimed = 0;
	drop_handoffs(store);
	return 0;
}

static int adopt(struct store *store, struct cache_settings *settings, struct startup *startup,
		 struct error *error) {
	int status = open_existing(store, settings, error);
	if (status < 0)
		return status;
	startup->outage_began_ms = clock_steady_ms() - store_outage_ms(store);
	status = check_outage(store, settings, store_outage_ms(store), error);
	if (status == 0)
		status = check_size(store, settings, error);
	if (status == 0)
		status = verify_adopted(store, settings, startup, error);
	if (status == 0)
		status = store_migrate(store, settings->store_path, error);
	if (status < 0)
		return status;
	warn_of_other_classes(store, settings);
	status = store_bind_memory(&settings->placement, store, false, error);
	return status < 0 ? status : resume(store, error);
}

// Tells lcores to let go of the file. It uses a mapping, since hugetlbfs takes no write().
static void set_retired_flag(const struct store *store) {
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
	mapped->retired = STORE_DISCARDED;
	munmap(mapped, bytes);
}

// On entry, `error` says why the file is being discarded.
static int discard(struct store *store, struct cache_settings *settings, struct error *error) {
	struct error reason = *error;
	int status = 0;
	if (store->geometry.size_bytes != 0)
		choose_new_size(store, settings);
	else
		status = store_check_space(store, settings, error);
	if (status < 0)
		return status;
	log_warning("%s; starting cold", reason.text);
	set_retired_flag(store);
	if (unlink(settings->store_path) < 0)
		return error_set(error, -errno, "cannot remove the old store %s: %m",
				 settings->store_path);
	// Lcores must stop answering from the old store before the new one takes a write (invariant
	// 2). One that is stopped checks `retired` before its next burst, so this wait is only for
	// the memory that it keeps mapped.
	store_await_role(store, ROLE_DATA_PLANE);
	store_close(store);
	return 0;
}

// Acts on the `status` with which adoption failed. 0 if the path is now clear for a new store.
static int clear_path(struct store *store, struct cache_settings *settings, int status,
		      struct error *error) {
	if (status == -ENODATA || (status == -EUCLEAN && settings->discard_unusable))
		return discard(store, settings, error);
	store_close(store);
	if (status != -EUCLEAN)
		return status == -ENOENT ? 0 : status;
	struct error cause = *error;
	return error_set(error, status,
			 "%s; pass --discard-store to replace it with an empty store", cause.text);
}

static int create(struct store *store, const struct cache_settings *settings, struct error *error) {
	int status = store_create(store, settings, error);
	if (status < 0)
		return status;
	store_heartbeat(store);
	status = begin_run(store, error);
	if (status == 0)
		status = store_bind_memory(&settings->placement, store, true, error);
	if (status == 0 && settings->store_path != NULL)
		status = store_give_name(store, settings->store_path, settings->owner_id, error);
	return status;
}

int store_open_for_writing(struct store *store, struct cache_settings *settings,
			   struct startup *startup, struct error *error) {
	*startup = (struct startup){.began_ms = clock_steady_ms()};
	int status = store_check_placement(&settings->placement, error);
	if (status == 0 && settings->store_path != NULL) {
		status = adopt(store, settings, startup, error);
		startup->adopted = status == 0;
		if (startup->adopted)
			return 0;
		verify_free(&startup->verification);
		status = clear_path(store, settings, status, error);
	}
	if (status == 0)
		status = create(store, settings, error);
	return status == 0 ? verify_run(&startup->verification, store, 1, error) : status;
}
