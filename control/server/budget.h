// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One limit on the memory that all connections hold between their turns.
//
// What a turn leaves over is small, and is always granted. A long request must reserve its whole
// length before it is read further, and waits in a queue while that does not fit. So every request
// that has memory can finish, and those that wait are held back by TCP.

#pragma once

#include "common/base/macros.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

// A connection may hold this much unaccounted: part of a command line is not worth a lock.
#define BUDGET_ALLOWANCE_BYTES (2 * KIBIBYTE)

enum reservation {
	RESERVATION_NONE,
	RESERVATION_WAITING,
	RESERVATION_GRANTED,
};

// Each has a queue of its own, so that no get waits behind other clients' values.
enum request_kind {
	REQUEST_VALUE,
	REQUEST_LINE,
	REQUEST_KINDS,
};

// One connection's part. Writer: the holder of the budget's lock.
struct holding {
	size_t bytes; // apart from the reservation; only the connection's worker changes it
	size_t reserved_bytes; // likewise
	enum request_kind kind; // likewise
	_Atomic enum reservation reservation; // any thread may grant one that is waiting
	TAILQ_ENTRY(holding) link; // while it is waiting
};

struct budget {
	pthread_mutex_t lock;
	size_t limit_bytes;
	size_t copy_limit_bytes; // while copies for slow readers take more, no value is granted
	// Writer of these: the holder of the lock.
	_Atomic size_t held_bytes;
	size_t granted_counts[REQUEST_KINDS];
	TAILQ_HEAD(, holding) waiting[REQUEST_KINDS]; // the earliest first
};

void budget_init(struct budget *budget, size_t limit_bytes, size_t copy_limit_bytes);

// Says how much a holding has now, apart from its reservation.
void budget_charge(struct budget *budget, struct holding *holding, size_t bytes);

// Puts a holding that has no reservation in the queue for one.
void budget_request(struct budget *budget, struct holding *holding, enum request_kind kind,
		    size_t bytes);
// Grants the reservations that fit beside the copies for slow readers. Returns true if memory
// is still short: a holding is left waiting, or the total is past the limit.
bool budget_grant(struct budget *budget, size_t copied_bytes);
// Grants a waiting reservation out of turn, for a request that will be over within its turn.
void budget_grant_now(struct budget *budget, struct holding *holding);
// Gives up a reservation, or a place in the queue, if the holding has either.
void budget_release(struct budget *budget, struct holding *holding);
