// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/grace.h"

#include "common/base/assertions.h"
#include "common/base/futex.h"
#include "common/store/file.h"

#include <urcu/urcu-qsbr.h>

// Nothing wakes the waiter when a data plane dies, so it looks at the lock this often.
#define PROBE_INTERVAL_MS 5

static bool follow_file_size(struct store *store) {
	uint64_t size_bytes = store->header->identity.size_bytes;
	if (store_remap(store, store->mapped_bytes, size_bytes) < 0)
		return false;
	if (size_bytes > store->mapped_bytes)
		store_seek_huge_pages(store, store->mapped_bytes, size_bytes);
	store->mapped_bytes = size_bytes;
	return true;
}

void grace_serve(struct store *store, uint32_t timeout_ms) {
	ASSERT(!thread_is_online());
	struct store_header *header = store->header;
	uint32_t done = atomic_load(&header->epoch_done);
	futex_wait(&header->epoch_requested, done, timeout_ms);
	// Pairs with grace_request(), so every unlink before that is visible from here on.
	uint32_t epoch = atomic_load(&header->epoch_requested);
	if (epoch == done)
		return;
	// To the control plane a failure here is a stall, so it does not use the new pages.
	if (!follow_file_size(store)) {
		futex_wait(&header->epoch_requested, epoch, timeout_ms);
		return;
	}
	urcu_qsbr_synchronize_rcu();
	atomic_store(&header->epoch_done, epoch);
	futex_wake(&header->epoch_done);
}

void grace_request(const struct store *store) {
	atomic_fetch_add(&store->header->epoch_requested, 1);
	futex_wake(&store->header->epoch_requested);
}

// A data plane takes its lock on the file before its first read. So if none holds the lock after
// the unlinks, there is nobody to wait for: one that starts later cannot find what was unlinked.
bool grace_await(const struct store *store, uint32_t timeout_ms) {
	struct store_header *header = store->header;
	uint64_t deadline_ms = clock_steady_ms() + timeout_ms;
	for (;;) {
		// Pairs with grace_serve(): the lcores' reads come before any reuse.
		uint32_t done = atomic_load(&header->epoch_done);
		if (done == atomic_load(&header->epoch_requested) || !store_has_data_plane(store))
			return true;
		if (clock_steady_ms() >= deadline_ms)
			return false;
		futex_wait(&header->epoch_done, done, PROBE_INTERVAL_MS);
	}
}

bool store_has_data_plane(const struct store *store) {
	return store_role_is_taken(store, ROLE_DATA_PLANE);
}
