// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Opening a store that another process made.

#include "common/store/file.h"

#include <errno.h>

// In a planned restart, the next control plane takes the store within this time.
#define RESTART_LIMIT_MS 1000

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
	if (store_is_retired(store) || !store_clock_is_current(store) ||
	    store_is_abandoned(store)) {
		store_close(store);
		return error_set(error, -EAGAIN,
				 "the store %s is not ready; start memlane-control on it", path);
	}
	store_seek_huge_pages(store);
	return 0;
}

int store_inspect(struct store *store, const char *path, struct error *error) {
	return open_and_map(store, path, ROLE_WRITER, false, error);
}
