// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/migration.h"

#include "common/base/log.h"
#include "common/store/file.h"

#include <errno.h>
#include <stddef.h>

// A release of format 1 named a chain's owner in its links only after it had published the item. So
// they can be relied on only after a run that is known to have ended cleanly.
bool store_is_suspect(const struct store *store) {
	const struct store_header *header = store->header;
	if (header->identity.format_version == 1)
		return header->run.running || !store_run_is_recorded(store);
	return header->is_suspect;
}

// The header grows over the first lanes. Those, and the ghosts, hold nothing that must last.
static void migrate_format_1(struct store *store) {
	struct store_header *header = store->header;
	struct store_layout layout = layout_of_format_1(store->geometry.size_bytes);
	size_t kept_bytes = offsetof(struct store_header, layouts);
	memset(store->base + kept_bytes, 0, layout.ghosts_offset - kept_bytes);
	header->layouts[0] = layout;
	header->is_suspect = store_is_suspect(store);
	// In the smallest stores some lanes have not fitted, and a resize adds them.
	header->is_resizing = layout.lane_count < layout_of_new_store(layout.size_bytes).lane_count;
	atomic_thread_fence(memory_order_release);
	header->identity.format_version = 2;
}

int store_migrate(struct store *store, const char *path, struct error *error) {
	struct store_identity *identity = &store->header->identity;
	uint32_t old_version = identity->format_version;
	if (old_version != STORE_FORMAT_VERSION) {
		// A data plane of the old release writes to the old lanes, so it must let go first.
		identity->retired = STORE_MIGRATING;
		if (!store_await_role(store, ROLE_DATA_PLANE)) {
			identity->retired = STORE_IN_USE;
			return error_set(error, -EBUSY,
					 "the store %s cannot migrate to format %u while a stalled "
					 "data plane holds it; stop that first",
					 path, STORE_FORMAT_VERSION);
		}
		migrate_format_1(store);
		store_give_up_role(store, ROLE_DATA_PLANE);
		log_info("the store %s has migrated from format %u to format %u", path, old_version,
			 STORE_FORMAT_VERSION);
	}
	identity->retired = STORE_IN_USE;
	return 0;
}
