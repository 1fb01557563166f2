// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A mutex that a loop cannot keep to itself. A thread that unlocks a plain mutex and locks it again
// nearly always beats the sleeper that it woke, which may then wait for the whole loop. Here the
// first waiter holds a second mutex, and a loop must pass through that one too.

#pragma once

#include <pthread.h>
#include <stdbool.h>

struct fair_lock {
	pthread_mutex_t mutex;
	pthread_mutex_t first_waiter;
};

// Holders are quick, so a short spin usually saves a sleep.
#define FAIR_LOCK_INITIALIZER                                      \
	((struct fair_lock){PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, \
			    PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP})

static inline bool fair_trylock(struct fair_lock *lock) {
	return pthread_mutex_trylock(&lock->mutex) == 0;
}

// For work that takes the lock many times in a row.
static inline void fair_lock_after_waiter(struct fair_lock *lock) {
	pthread_mutex_lock(&lock->first_waiter);
	pthread_mutex_lock(&lock->mutex);
	pthread_mutex_unlock(&lock->first_waiter);
}

// For one short hold. It takes a free lock at once, as that is quicker than waking a waiter.
static inline void fair_lock(struct fair_lock *lock) {
	if (!fair_trylock(lock))
		fair_lock_after_waiter(lock);
}

static inline void fair_unlock(struct fair_lock *lock) {
	pthread_mutex_unlock(&lock->mutex);
}
