// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/budget.h"

void budget_init(struct budget *budget, size_t limit_bytes) {
	*budget = (struct budget){.lock = PTHREAD_MUTEX_INITIALIZER, .limit_bytes = limit_bytes};
	TAILQ_INIT(&budget->holdings);
}

void budget_account_init(struct budget_account *account,
			 void (*wake)(struct budget_account *account)) {
	*account = (struct budget_account){.wake = wake};
	TAILQ_INIT(&account->evicted);
}

static void release(struct budget *budget, struct holding *holding) {
	struct holding_queue *queue =
		holding->evicted ? &holding->account->evicted : &budget->holdings;
	TAILQ_REMOVE(queue, holding, link);
	if (!holding->evicted)
		budget->held_bytes -= holding->bytes;
	holding->bytes = 0;
	holding->evicted = false;
}

static void evict(struct budget *budget, struct holding *holding) {
	struct budget_account *account = holding->account;
	TAILQ_REMOVE(&budget->holdings, holding, link);
	TAILQ_INSERT_TAIL(&account->evicted, holding, link);
	budget->held_bytes -= holding->bytes;
	holding->evicted = true;
	if (!atomic_exchange(&account->has_evicted, true))
		account->wake(account);
}

static void resize(struct budget *budget, struct holding *holding, size_t bytes) {
	if (holding->bytes == 0)
		TAILQ_INSERT_TAIL(&budget->holdings, holding, link);
	if (!holding->evicted)
		budget->held_bytes += bytes - holding->bytes;
	holding->bytes = bytes;
	while (budget->held_bytes > budget->limit_bytes && !TAILQ_EMPTY(&budget->holdings))
		evict(budget, TAILQ_FIRST(&budget->holdings));
}

void budget_charge(struct budget *budget, struct holding *holding, size_t bytes, bool progressed) {
	if (bytes <= BUDGET_ALLOWANCE_BYTES)
		bytes = 0;
	if (bytes == holding->bytes && (bytes == 0 || !progressed))
		return;
	pthread_mutex_lock(&budget->lock);
	// Progress also pardons a holding that was evicted while it had its turn.
	if (holding->bytes != 0 && (bytes == 0 || progressed))
		release(budget, holding);
	if (bytes != 0)
		resize(budget, holding, bytes);
	pthread_mutex_unlock(&budget->lock);
}

struct holding *budget_take_evicted(struct budget *budget, struct budget_account *account) {
	if (LIKELY(!atomic_load_explicit(&account->has_evicted, memory_order_relaxed)))
		return NULL;
	pthread_mutex_lock(&budget->lock);
	struct holding *holding = TAILQ_FIRST(&account->evicted);
	if (holding != NULL)
		release(budget, holding);
	else
		account->has_evicted = false;
	pthread_mutex_unlock(&budget->lock);
	return holding;
}
