// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The locks of the cache, the order in which they are taken, and the checks of that order.
//
// Every lock has a rank. A thread may wait for a lock only if its rank comes later than that of
// every lock that the thread holds, so threads cannot wait for each other in a circle. lock_try()
// never waits and so may go against the order, which is how the holder of a slab takes a stripe. No
// thread holds two locks of one rank. Each call asserts these rules, in every build.
//
// The plain mutexes of the server and the stats lie outside this list. They are taken before any
// lock in it, except the one that the on_eviction callback takes, which comes after all of them.
// ThreadSanitizer checks the whole order in tests/stress/threads.

#pragma once

#include "common/base/assertions.h"
#include "common/base/sanitizer.h"
#include "common/store/grace.h"

#include <pthread.h>
#include <stdbool.h>

enum lock_rank {
	// The holder of one of these three may wait for a grace period. Only an offline thread may
	// take them: an online one would hold up the grace period that the holder is waiting for.
	LOCK_ALLOC, // one thread at a time frees memory for a size class
	LOCK_PAGE_MOVE, // one page at a time is emptied
	LOCK_RECLAIM, // one grace period at a time is open

	// The holder of any of the rest never waits for a grace period.
	LOCK_EXPIRY, // the position of the sweep for dead items
	LOCK_FLUSH, // keeps writes out while flush_all takes effect
	LOCK_CLASS_WEIGHTS, // one thread at a time computes them
	LOCK_INDEX_SPLIT, // one thread at a time grows the index
	LOCK_STRIPE, // some of the index's buckets, and the keys in them
	LOCK_SLAB, // one size class of one pool: its chunks, queues, timers and counts
	LOCK_OVERFLOW_SLAB, // the chunks that lengthen the index's chains
	LOCK_PAGES, // the free pages, and the page table
	LOCK_VALUE_REFS, // the references to some of the large values
	LOCK_WORKERS, // the list of workers
	LOCK_RANK_COUNT,
};

// A thread that unlocks a plain mutex and locks it again nearly always beats the sleeper that it
// woke, which may then wait for a whole loop of such steps. So the first thread to wait holds a
// second mutex, which lock_take_fairly() must pass through too.
struct lock {
	enum lock_rank rank;
	pthread_mutex_t mutex;
	pthread_mutex_t first_waiter;
};

// The mutexes are adaptive: holders are quick, so a short spin usually saves a sleep.
#define LOCK_INITIALIZER(rank)                                      \
	((struct lock){rank, PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, \
		       PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP})

// What the calling thread holds.
extern _Thread_local struct held_locks {
	unsigned ranks; // a bit for each
	const struct lock *by_rank[LOCK_RANK_COUNT];
} held_locks __attribute__((tls_model("initial-exec")));

static inline bool lock_is_held(const struct lock *lock) {
	return held_locks.by_rank[lock->rank] == lock;
}

// Whether the thread holds no lock of this rank or a later one.
static inline bool may_wait_for_lock(enum lock_rank rank) {
	return held_locks.ranks >> rank == 0 && (rank > LOCK_RECLAIM || !thread_is_online());
}

static inline bool lock_try(struct lock *lock) {
	ASSERT(held_locks.by_rank[lock->rank] == NULL);
	if (pthread_mutex_trylock(&lock->mutex) != 0)
		return false;
	held_locks.ranks |= 1U << lock->rank;
	held_locks.by_rank[lock->rank] = lock;
	return true;
}

// Lets a thread that is already waiting go first. For work that takes a lock many times in a row.
void lock_take_fairly(struct lock *lock);

// For one short hold. It takes a free lock at once, as that is quicker than waking a waiter.
static inline void lock_take(struct lock *lock) {
	ASSERT(may_wait_for_lock(lock->rank));
	// ThreadSanitizer learns no order from a lock that was only tried.
	if (THREAD_SANITIZER || !lock_try(lock))
		lock_take_fairly(lock);
}

static inline void lock_release(struct lock *lock) {
	ASSERT(lock_is_held(lock));
	held_locks.ranks &= ~(1U << lock->rank);
	held_locks.by_rank[lock->rank] = NULL;
	pthread_mutex_unlock(&lock->mutex);
}
