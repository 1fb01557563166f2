// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// --buffer-limit: one limit on the memory that all connections keep between their turns.
//
// What a turn leaves over is small, so it is charged to the budget without asking. A long request
// must reserve its whole length before it is read further, and waits in a queue while that does not
// fit. Reserving piece by piece could fill the budget with requests of which none can finish. The
// client of a request that waits is held back by TCP's flow control.
//
// The budget's lock guards the totals, the queues and the accounts. No lock is taken under it.

#pragma once

#include "common/base/macros.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

// A connection may keep this much without a charge: part of a command line is not worth a lock.
#define BUDGET_ALLOWANCE_BYTES (2 * KIBIBYTE)

enum grant_state {
	GRANT_NONE,
	GRANT_WAITING,
	GRANT_GIVEN,
};

// Each kind has a queue of its own, so that no long multiget waits behind other clients' values.
enum request_kind {
	REQUEST_VALUE, // its command has announced its length
	REQUEST_LINE, // a command line whose end has not come, so that its length is unknown
	REQUEST_KINDS,
};

// One connection's part of the budget. Its worker may read it without the lock.
struct budget_account {
	// Writer: the connection's worker.
	size_t bytes; // charged apart from the grant
	size_t reserved_bytes;
	enum request_kind kind;
	// Writer: any worker, since budget_grant() grants those of all connections.
	_Atomic enum grant_state grant;
	TAILQ_ENTRY(budget_account) link; // while it is waiting
};

struct budget {
	pthread_mutex_t lock;
	size_t limit_bytes; // writer: the main thread, while the others are paused
	// One request of each kind is granted even past limit_bytes, so that something can finish.
	// A value is not while the copies kept for slow readers (see front_end.h) are larger than
	// this.
	size_t copy_limit_bytes;
	// Writer of these: the holder of the lock.
	_Atomic size_t held_bytes;
	size_t granted_counts[REQUEST_KINDS];
	TAILQ_HEAD(, budget_account) waiting[REQUEST_KINDS]; // the earliest first
};

void budget_init(struct budget *budget, size_t limit_bytes, size_t copy_limit_bytes);

// Says how much an account has now, apart from its grant.
void budget_charge(struct budget *budget, struct budget_account *account, size_t bytes);

// Puts an account that has no grant in the queue for one.
void budget_request(struct budget *budget, struct budget_account *account, enum request_kind kind,
		    size_t bytes);
// Grants the requests that fit beside the copies for slow readers. Returns true if memory
// is still short: an account is left waiting, or the total is past the limit.
bool budget_grant(struct budget *budget, size_t copied_bytes);
// Grants a waiting account ahead of the queue, for a request that can finish in this turn.
void budget_grant_now(struct budget *budget, struct budget_account *account);
// Gives up a grant, or a place in the queue, if the account has either.
void budget_release(struct budget *budget, struct budget_account *account);
