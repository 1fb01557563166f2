// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/work_lock.h"

#include "common/base/assertions.h"
#include "common/base/futex.h"

#define PAUSE_CHECK_MS 100

static _Thread_local const struct work_lock *begun;

void work_begin(struct work_lock *lock) {
	ASSERT(begun == NULL);
	// A mutex is not fair: without this wait, a busy thread would always take the lock back
	// before the pausing thread got it.
	while (UNLIKELY(lock->pausing))
		futex_wait(&lock->pausing, true, PAUSE_CHECK_MS);
	pthread_mutex_lock(&lock->mutex);
	begun = lock;
}

void work_end(struct work_lock *lock) {
	ASSERT(begun == lock);
	begun = NULL;
	pthread_mutex_unlock(&lock->mutex);
}

bool work_is_begun(const struct work_lock *lock) {
	return begun == lock;
}

void work_pause(struct work_lock *lock) {
	ASSERT(begun == NULL && !lock->pausing);
	lock->pausing = true;
	pthread_mutex_lock(&lock->mutex);
}

void work_unpause(struct work_lock *lock) {
	ASSERT(lock->pausing);
	lock->pausing = false;
	pthread_mutex_unlock(&lock->mutex);
	futex_wake(&lock->pausing);
}
