// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What lookups and the cache's own work count. Lcores write some of these into the store, so a
// row's position is part of the format: add rows at the end.

#pragma once

#define CACHE_COUNTERS(X)                                                                    \
	X(get_hits, "keys that a retrieval found")                                           \
	X(get_misses, "keys that a retrieval did not find")                                  \
	X(get_expired, "misses on a value whose time had run out")                           \
	X(get_flushed, "misses on a value that flush_all had ended")                         \
	X(lease_waits, "misses told to wait for another client's lease")                     \
	X(lease_grants, "leases granted")                                                    \
	X(lease_fills, "lease holders' values stored")                                       \
	X(lease_fills_refused, "fills refused for a void token, a hold-off or a tombstone")  \
	X(holdoff_refusals, "writes refused during a delete's hold-off")                     \
	X(version_refusals, "writes and deletes refused by a higher version or a tombstone") \
	X(total_items, "values stored")                                                      \
	X(evictions, "live values dropped to make room")                                     \
	X(guard_evictions, "hold-offs and tombstones dropped to make room")                  \
	X(reclaimed, "expired or flushed values freed")                                      \
	X(expired_unfetched, "values that expired without a read")                           \
	X(evicted_unfetched, "values evicted without a read")                                \
	X(ghost_hits, "values stored again soon after their eviction")                       \
	X(slabs_moved, "pages emptied for another size class or pool")                       \
	X(slab_reassign_rescues, "items copied out of a page that was being emptied")        \
	X(store_too_large, "values refused for their size")                                  \
	X(store_no_memory, "writes refused for lack of memory")                              \
	X(grace_periods, "waits for every reader that completed")                            \
	X(grace_stalls, "times that the data plane failed to finish a grace period in time") \
	X(moves_to_warm, "items that eviction kept for having been read")                    \
	X(evicted_active, "values evicted despite a read, so that a write did not wait")     \
	X(crawler_items_checked, "chunks looked at in search of expired or flushed items")   \
	X(holdoff_overflows, "deletes that got no hold-off because their pool had too many")
