// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The store as a file: who holds it, whether it is a store at all, and its mapping. One control
// plane and one data plane may have it open at a time, which a lock for each role ensures.

#pragma once

#include "common/store/store.h"

// Each role is an OFD lock on one byte of the file. The kernel drops it when its holder dies.
enum store_role {
	ROLE_WRITER,
	ROLE_DATA_PLANE,
};

// Opens the file and takes the role. -EBUSY if another process has it. Without `writable` the lock
// only keeps the role's holders out.
int store_open_file(struct store *store, const char *path, enum store_role role, bool writable,
		    struct error *error);
int store_take_role(const struct store *store, enum store_role role, bool writable);
// Takes the role once its holder has let go. False if that has not happened in two seconds.
bool store_await_role(const struct store *store, enum store_role role);
void store_give_up_role(const struct store *store, enum store_role role);
bool store_role_is_taken(const struct store *store, enum store_role role);

// Reads the identity without mapping the file. -EUCLEAN unless it is a whole store of this format
// or an earlier one.
int store_identify(const struct store *store, const char *path, struct store_identity *identity,
		   struct error *error);

// Maps the file, and sets no layout.
int store_map(struct store *store, uint64_t size_bytes, bool writable, struct error *error);
// The same, with its layout, for a file that has passed store_identify(), and whose memory may not
// all be there.
int store_map_existing(struct store *store, const char *path, uint64_t size_bytes, bool writable,
		       struct error *error);
// Changes how much of the file a writable mapping has.
int store_remap(const struct store *store, uint64_t old_bytes, uint64_t new_bytes);
// Asks the kernel for 2 MB pages between two offsets. True if the mapping has them there.
bool store_seek_huge_pages(const struct store *store, uint64_t start, uint64_t end);

void read_boot_id(char boot_id[BOOT_ID_BYTES]);
// False once the machine has restarted under the store, until a control plane rebases its clock.
bool store_clock_is_current(const struct store *store);

// Opens a store as its one data plane. -ENOENT or -EAGAIN: the control plane has not made it
// ready, and a later try may work. -EBUSY: another data plane has it.
int store_attach(struct store *store, const char *path, struct error *error);

// Whether the control plane has died, or stayed away for longer than a restart takes, so that a
// delete may have been lost and the next control plane will empty the cache.
bool store_is_abandoned(const struct store *store);

// Opens a store that no control plane is using, read-only.
int store_inspect(struct store *store, const char *path, struct error *error);

// -EPERM unless the file belongs to root, to this process's user or to `owner_id`. Changing the
// file's owner would not make it safe, since the old owner may still have it open.
int store_check_owner(const struct store *store, const char *path, uid_t owner_id,
		      struct error *error);

void store_close(struct store *store);
