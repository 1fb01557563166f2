// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One limit on the memory that all connections hold between their turns.
//
// A charge always succeeds. When it takes the total past the limit, those who have held memory the
// longest without finishing anything are evicted. So clients that stall or drip lose what they
// hold, and can never keep it from one that moves briskly.

#pragma once

#include "base/macros.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

// A connection may hold this much unaccounted: part of a command line is not worth a lock.
#define BUDGET_ALLOWANCE_BYTES (2 * KIBIBYTE)

TAILQ_HEAD(holding_queue, holding);

// A thread that holds memory. It alone frees that memory, so it is told what has been evicted.
struct budget_account {
	struct holding_queue evicted; // under the budget's lock
	_Atomic bool has_evicted; // a hint, to look at without the lock
	void (*wake)(struct budget_account *account); // called by any thread, with the lock held
};

struct holding {
	struct budget_account *account;
	size_t bytes; // writer: the account's thread, under the lock
	bool evicted; // under the lock
	TAILQ_ENTRY(holding) link; // in the budget's queue or the account's, unless `bytes` is 0
};

struct budget {
	pthread_mutex_t lock;
	size_t limit_bytes;
	_Atomic size_t held_bytes; // writer: whoever has the lock; evicted holdings do not count
	struct holding_queue holdings; // the longest without progress first
};

void budget_init(struct budget *budget, size_t limit_bytes);
void budget_account_init(struct budget_account *account,
			 void (*wake)(struct budget_account *account));

// Says how much a holding has now. One that has `progressed` goes to the back of the queue.
void budget_charge(struct budget *budget, struct holding *holding, size_t bytes, bool progressed);

// The next holding whose memory the account must free, or NULL. It is no longer charged.
struct holding *budget_take_evicted(struct budget *budget, struct budget_account *account);
