// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/lock.h"

_Thread_local struct held_locks held_locks;

void lock_take_fairly(struct lock *lock) {
	ASSERT(may_wait_for_lock(lock->rank));
	pthread_mutex_lock(&lock->first_waiter);
	pthread_mutex_lock(&lock->mutex);
	pthread_mutex_unlock(&lock->first_waiter);
	held_locks.ranks |= 1U << lock->rank;
	held_locks.by_rank[lock->rank] = lock;
}
