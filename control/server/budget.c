// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/budget.h"

void budget_init(struct budget *budget, size_t limit_bytes, size_t copy_limit_bytes) {
	*budget = (struct budget){PTHREAD_MUTEX_INITIALIZER, limit_bytes,
				  .copy_limit_bytes = copy_limit_bytes};
	for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++)
		TAILQ_INIT(&budget->waiting[kind]);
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

void budget_request(struct budget *budget, struct holding *holding, enum request_kind kind,
		    size_t bytes) {
	pthread_mutex_lock(&budget->lock);
	holding->reserved_bytes = bytes;
	holding->kind = kind;
	holding->reservation = RESERVATION_WAITING;
	TAILQ_INSERT_TAIL(&budget->waiting[holding->kind], holding, link);
	pthread_mutex_unlock(&budget->lock);
}

static void grant(struct budget *budget, struct holding *holding) {
	TAILQ_REMOVE(&budget->waiting[holding->kind], holding, link);
	budget->held_bytes += holding->reserved_bytes;
	budget->granted_counts[holding->kind]++;
	holding->reservation = RESERVATION_GRANTED;
}

// Memory that nobody can be made to give back could fill the budget for good. So one request of
// each kind may always go on, except that a value may cause one more copy.
static bool may_grant(const struct budget *budget, const struct holding *holding,
		      size_t copied_bytes) {
	if (copied_bytes + budget->held_bytes + holding->reserved_bytes <= budget->limit_bytes)
		return true;
	return budget->granted_counts[holding->kind] == 0 &&
	       (holding->kind == REQUEST_LINE || copied_bytes <= budget->copy_limit_bytes);
}

bool budget_grant(struct budget *budget, size_t copied_bytes) {
	bool is_short = false;
	pthread_mutex_lock(&budget->lock);
	for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++) {
		struct holding *first;
		while ((first = TAILQ_FIRST(&budget->waiting[kind])) != NULL &&
		       may_grant(budget, first, copied_bytes))
			grant(budget, first);
		is_short |= first != NULL;
	}
	is_short |= budget->held_bytes + copied_bytes > budget->limit_bytes;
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
		TAILQ_REMOVE(&budget->waiting[holding->kind], holding, link);
	} else {
		budget->held_bytes -= holding->reserved_bytes;
		budget->granted_counts[holding->kind]--;
	}
	holding->reservation = RESERVATION_NONE;
	holding->reserved_bytes = 0;
	pthread_mutex_unlock(&budget->lock);
}
