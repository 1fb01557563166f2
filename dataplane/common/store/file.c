// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define HUGE_PAGE_BYTES (2 * MEBIBYTE)
#define COLLAPSE_TRIES 3
// More than the longest item that a damaged header can describe; see store_at().
#define SPARE_BYTES (128 * KIBIBYTE)
// In a planned restart, the next control plane takes the store within this time.
#define RESTART_LIMIT_MS 1000
#define ROLE_WAIT_MS 2000

int store_take_role(const struct store *store, enum store_role role, bool writable) {
	struct flock lock = {.l_type = writable ? F_WRLCK : F_RDLCK, .l_start = role, .l_len = 1};
	return fcntl(store->descriptor, F_OFD_SETLK, &lock) < 0 ? -errno : 0;
}

bool store_await_role(const struct store *store, enum store_role role) {
	for (int waited_ms = 0; waited_ms < ROLE_WAIT_MS; waited_ms++) {
		if (store_take_role(store, role, true) == 0)
			return true;
		usleep(1000);
	}
	return false;
}

void store_give_up_role(const struct store *store, enum store_role role) {
	fcntl(store->descriptor, F_OFD_SETLK,
	      &(struct flock){.l_type = F_UNLCK, .l_start = role, .l_len = 1});
}

bool store_role_is_taken(const struct store *store, enum store_role role) {
	struct flock lock = {.l_type = F_WRLCK, .l_start = role, .l_len = 1};
	return fcntl(store->descriptor, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

int store_open_file(struct store *store, const char *path, enum store_role role, bool writable,
		    struct error *error) {
	int flags = (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
	*store = (struct store){.descriptor = open(path, flags)};
	if (store->descriptor < 0 && errno == ELOOP)
		return error_set(error, -ELOOP, "%s is a symbolic link; name the store itself",
				 path);
	if (store->descriptor < 0 && errno != EISDIR)
		return error_set(error, -errno, "cannot open the store %s: %m; %s", path,
				 errno == EACCES ? "run as its owner, or as root"
						 : "check the path");
	struct stat status;
	if (store->descriptor < 0 || fstat(store->descriptor, &status) < 0 ||
	    !S_ISREG(status.st_mode))
		return error_set(
			error, -EINVAL,
			"%s is not a regular file; a store is a file on tmpfs or hugetlbfs", path);
	if (store_take_role(store, role, writable) < 0)
		return error_set(
			error, -EBUSY, "the store %s is in use by %s; stop that first", path,
			role == ROLE_WRITER ? "a control plane or an fsck" : "another data plane");
	return 0;
}

int store_check_owner(const struct store *store, const char *path, uid_t owner_id,
		      struct error *error) {
	struct stat file;
	if (fstat(store->descriptor, &file) < 0)
		return error_set(error, -errno, "cannot examine the store %s: %m", path);
	if (file.st_uid == 0 || file.st_uid == geteuid() || file.st_uid == owner_id)
		return 0;
	const struct passwd *user = getpwuid(file.st_uid);
	return error_set(
		error, -EPERM,
		"the store %s belongs to user %u (%s), who could read and change the cache; "
		"remove it or, if that user runs memlane, give --user",
		path, file.st_uid, user != NULL ? user->pw_name : "nameless");
}

static bool file_is_resizing(int descriptor) {
	uint32_t is_resizing = 0;
	return pread(descriptor, &is_resizing, sizeof(is_resizing),
		     offsetof(struct store_header, is_resizing)) > 0 &&
	       is_resizing;
}

int store_identify(const struct store *store, const char *path, struct store_identity *identity,
		   struct error *error) {
	*identity = (struct store_identity){0};
	if (pread(store->descriptor, identity, sizeof(*identity), 0) < 0)
		return error_set(error, -errno, "cannot read the store %s: %m", path);
	if (memcmp(identity->magic, STORE_MAGIC, sizeof(identity->magic)) != 0)
		return error_set(error, -EUCLEAN, "%s is not a memlane store", path);
	// This is read first, because a shrink may truncate the file and end at any moment.
	bool is_resizing = file_is_resizing(store->descriptor);
	uint64_t file_bytes = (uint64_t)lseek(store->descriptor, 0, SEEK_END);
	if (file_bytes >= sizeof(*identity) &&
	    (identity->format_version == 0 || identity->format_version > STORE_FORMAT_VERSION))
		return error_set(
			error, -EUCLEAN,
			"the store %s has format %u, and this release knows formats up to %u", path,
			identity->format_version, STORE_FORMAT_VERSION);
	if (file_bytes < MAX(identity->size_bytes, STORE_MINIMUM_BYTES))
		return error_set(error, -EUCLEAN,
				 "the store %s is truncated: only %" PRIu64 " bytes are left", path,
				 file_bytes);
	if ((file_bytes != identity->size_bytes && !is_resizing) ||
	    identity->size_bytes < STORE_MINIMUM_BYTES || file_bytes > STORE_LIMIT_BYTES ||
	    (file_bytes | identity->size_bytes) % MEBIBYTE != 0)
		return error_set(error, -EUCLEAN,
				 "the store %s is damaged: it has %" PRIu64
				 " bytes, and its header says %" PRIu64,
				 path, file_bytes, (uint64_t)identity->size_bytes);
	return 0;
}

// Address space that takes no memory, and reads as zeros.
static char *reserve(char *place, uint64_t bytes) {
	char *start =
		mmap(place, bytes, PROT_READ,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place ? MAP_FIXED : 0), -1, 0);
	if (start == MAP_FAILED)
		return NULL;
	madvise(start, bytes, MADV_DONTDUMP);
	return start;
}

// On the boundary that the file's pages, or 2 MB ones, need.
static char *reserve_aligned(int descriptor, uint64_t bytes) {
	struct statfs filesystem = {0};
	fstatfs(descriptor, &filesystem);
	uint64_t alignment = MAX((uint64_t)filesystem.f_bsize, HUGE_PAGE_BYTES);
	char *start = reserve(NULL, bytes + alignment);
	if (start == NULL)
		return NULL;
	uint64_t lead = -(uintptr_t)start & (alignment - 1);
	munmap(start, lead);
	munmap(start + lead + bytes, alignment - lead);
	return start + lead;
}

static int map_range(const struct store *store, uint64_t start, uint64_t end, bool writable) {
	if (mmap(store->base + start, end - start, PROT_READ | (writable ? PROT_WRITE : 0),
		 MAP_SHARED | MAP_FIXED, store->descriptor, (off_t)start) == MAP_FAILED)
		return -errno;
	madvise(store->base + start, end - start, MADV_DONTDUMP);
	return 0;
}

// The space for the largest store is reserved at once, so that no address changes in a resize.
// If it cannot be had, as under `ulimit -v` or Valgrind, the mapping cannot grow.
int store_map(struct store *store, uint64_t size_bytes, bool writable, struct error *error) {
	store->reserved_bytes = writable ? STORE_LIMIT_BYTES : size_bytes;
	store->base = reserve_aligned(store->descriptor, store->reserved_bytes + SPARE_BYTES);
	if (store->base == NULL) {
		store->reserved_bytes = size_bytes;
		store->base = reserve_aligned(store->descriptor, size_bytes + SPARE_BYTES);
	}
	if (store->base == NULL || map_range(store, 0, size_bytes, writable) < 0)
		return error_set(error, -errno,
				 "cannot map a store of %llu MB: %m; lower -m or raise the limit "
				 "on address space",
				 size_bytes / MEBIBYTE);
	store->mapped_bytes = size_bytes;
	store->header = (struct store_header *)store->base;
	store->lanes = (struct lane *)(store->header + 1);
	return 0;
}

int store_remap(const struct store *store, uint64_t old_bytes, uint64_t new_bytes) {
	if (new_bytes > store->reserved_bytes || new_bytes < STORE_MINIMUM_BYTES)
		return -ENOMEM;
	if (new_bytes > old_bytes)
		return map_range(store, old_bytes, new_bytes, true);
	if (new_bytes < old_bytes &&
	    reserve(store->base + new_bytes, old_bytes - new_bytes) == NULL)
		return -errno;
	return 0;
}

// A store that was copied may be a sparse file. Even reading one of its holes raises SIGBUS if the
// tmpfs is full, so the holes are filled now, when the failure can be reported.
static int fill_holes(const struct store *store, uint64_t size_bytes, bool writable) {
	struct stat file = {0};
	fstat(store->descriptor, &file);
	if ((uint64_t)file.st_blocks * S_BLKSIZE >= size_bytes)
		return 0;
	if (writable)
		return fallocate(store->descriptor, 0, 0, (off_t)size_bytes) < 0 ? -errno : 0;
	return madvise(store->base, size_bytes, MADV_POPULATE_READ) < 0 && errno == EFAULT ? -ENOSPC
											   : 0;
}

int store_map_existing(struct store *store, const char *path, uint64_t size_bytes, bool writable,
		       struct error *error) {
	int status = store_map(store, size_bytes, writable, error);
	if (status < 0)
		return status;
	status = fill_holes(store, size_bytes, writable);
	if (status < 0)
		return error_set(error, status,
				 "cannot fill the holes in the store %s: %s; make room there", path,
				 strerror(-status));
	store->hash_seed = store->header->hash_seed;
	if (store->header->identity.format_version == 1) {
		struct store_layout layout = layout_of_format_1(size_bytes);
		store_use_layout(store, &layout);
	} else if (!store_take_layout(store)) {
		return error_set(error, -EUCLEAN, "the store %s is damaged: its layout is unsound",
				 path);
	}
	return 0;
}

// MADV_COLLAPSE works whatever the host's policy for tmpfs is, short of "deny". It fails with
// EAGAIN if the kernel was busy with some page, and a second call has only the rest to do.
static bool collapse_pages(char *start, size_t bytes) {
	// Where the policy is "advise", this lets khugepaged finish later what cannot be done now.
	madvise(start, bytes, MADV_HUGEPAGE);
	for (unsigned tries = 1;; tries++) {
		if (madvise(start, bytes, MADV_COLLAPSE) == 0)
			return true;
		if (errno != EAGAIN || tries == COLLAPSE_TRIES)
			return false;
	}
}

bool store_seek_huge_pages(const struct store *store, uint64_t start, uint64_t end) {
	struct statfs filesystem = {0};
	fstatfs(store->descriptor, &filesystem);
	start -= start % HUGE_PAGE_BYTES;
	return filesystem.f_type == HUGETLBFS_MAGIC ||
	       collapse_pages(store->base + start, end - start);
}

void store_close(struct store *store) {
	if (store->base != NULL)
		munmap(store->base, store->reserved_bytes + SPARE_BYTES);
	if (store->descriptor >= 0)
		close(store->descriptor);
	*store = (struct store){.descriptor = -1};
}

void read_boot_id(char boot_id[BOOT_ID_BYTES]) {
	memset(boot_id, 0, BOOT_ID_BYTES);
	int descriptor = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	if (descriptor < 0)
		return;
	if (read(descriptor, boot_id, BOOT_ID_BYTES) < 0)
		boot_id[0] = '\0';
	close(descriptor);
}

bool store_clock_is_current(const struct store *store) {
	char boot_id[BOOT_ID_BYTES];
	read_boot_id(boot_id);
	uint64_t beat_ms = atomic_load(&store->header->heartbeat_ms);
	return memcmp(boot_id, store->header->boot_id, BOOT_ID_BYTES) == 0 &&
	       beat_ms <= store_now_ms(store);
}

static int open_and_map(struct store *store, const char *path, enum store_role role, bool writable,
			struct error *error) {
	struct store_identity identity;
	int status = store_open_file(store, path, role, writable, error);
	if (status == 0)
		status = store_identify(store, path, &identity, error);
	if (status == 0)
		status = store_map_existing(store, path, identity.size_bytes, writable, error);
	if (status < 0)
		store_close(store);
	return status;
}

bool store_is_abandoned(const struct store *store) {
	if (!store_run_is_recorded(store) || !store_needs_every_delete(store))
		return false;
	return (store->header->run.running ||
		store_silence_ms(store, store_now_ms(store)) > RESTART_LIMIT_MS) &&
	       !store_role_is_taken(store, ROLE_WRITER);
}

int store_attach(struct store *store, const char *path, struct error *error) {
	int status = open_and_map(store, path, ROLE_DATA_PLANE, true, error);
	if (status < 0)
		return status;
	if (store_is_discarded(store) || !store_clock_is_current(store) ||
	    store->header->identity.format_version != STORE_FORMAT_VERSION ||
	    MAX(store->header->lanes_claimed, store->header->lane_limit) >
		    store->geometry.lane_count ||
	    store_is_abandoned(store)) {
		store_close(store);
		return error_set(error, -EAGAIN,
				 "the store %s is not ready; start memlane-control on it", path);
	}
	store_seek_huge_pages(store, 0, store->mapped_bytes);
	return 0;
}

int store_inspect(struct store *store, const char *path, struct error *error) {
	return open_and_map(store, path, ROLE_WRITER, false, error);
}
