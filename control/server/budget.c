// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/budget.h"

void budget_init(struct budget *budget, size_t limit_bytes) {
	*budget = (struct budget){.lock = PTHREAD_MUTEX_INITIALIZER, .limit_bytes = limit_bytes};
	TAILQ_INIT(&budget->waiting);
}

void budget_charge(struct budget *budget, struct holding *holding, size_t bytes) {
	if (bytes <= BUDGET_ALLOWANCE_BYTES)
		bytes = 0;
	if (bytes == holding->bytes)
		return;
	pthread_mutex_lock(&budget->lock);
	budget->held_bytes += bytes - holding->bytes;
	holding->bytes = bytes;
	pthread_mutex_unlock(&budget->lock);
}

void budget_request(struct budget *budget, struct holding *holding, size_t bytes) {
	pthread_mutex_lock(&budget->lock);
	holding->reserved_bytes = bytes;
	holding->reservation = RESERVATION_WAITING;
	TAILQ_INSERT_TAIL(&budget->waiting, holding, link);
	pthread_mutex_unlock(&budget->lock);
}

static void grant(struct budget *budget, struct holding *holding) {
	TAILQ_REMOVE(&budget->waiting, holding, link);
	budget->held_bytes += holding->reserved_bytes;
	budget->granted_count++;
	holding->reservation = RESERVATION_GRANTED;
}

// The waiting connections' own first bytes could fill the budget for good. So one request at a time
// may always go on, unless it is the outside memory that is over the limit.
static bool may_grant(const struct budget *budget, size_t bytes, size_t outside_bytes) {
	return outside_bytes + (budget->granted_count > 0 ? budget->held_bytes + bytes : 0) <=
	       budget->limit_bytes;
}

bool budget_grant(struct budget *budget, size_t outside_bytes) {
	pthread_mutex_lock(&budget->lock);
	struct holding *first;
	while ((first = TAILQ_FIRST(&budget->waiting)) != NULL &&
	       may_grant(budget, first->reserved_bytes, outside_bytes))
		grant(budget, first);
	bool is_short = first != NULL || budget->held_bytes + outside_bytes > budget->limit_bytes;
	pthread_mutex_unlock(&budget->lock);
	return is_short;
}

void budget_grant_now(struct budget *budget, struct holding *holding) {
	pthread_mutex_lock(&budget->lock);
	if (holding->reservation == RESERVATION_WAITING)
		grant(budget, holding);
	pthread_mutex_unlock(&budget->lock);
}

void budget_release(struct budget *budget, struct holding *holding) {
	if (LIKELY(holding->reservation == RESERVATION_NONE))
		return;
	pthread_mutex_lock(&budget->lock);
	if (holding->reservation == RESERVATION_WAITING) {
		TAILQ_REMOVE(&budget->waiting, holding, link);
	} else {
		budget->held_bytes -= holding->reserved_bytes;
		budget->granted_count--;
	}
	holding->reservation = RESERVATION_NONE;
	holding->reserved_bytes = 0;
	pthread_mutex_unlock(&budget->lock);
}
