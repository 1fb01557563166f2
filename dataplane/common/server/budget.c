// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/budget.h"

#include "common/base/assertions.h"

#include <errno.h>

void budget_init(struct budget *budget, size_t limit_bytes, size_t copy_limit_bytes) {
	*budget = (struct budget){PTHREAD_MUTEX_INITIALIZER, limit_bytes,
				  .copy_limit_bytes = copy_limit_bytes};
	for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++)
		TAILQ_INIT(&budget->waiting[kind]);
}

void budget_charge(struct budget *budget, struct budget_account *account, size_t bytes) {
	if (bytes <= BUDGET_ALLOWANCE_BYTES)
		bytes = 0;
	if (bytes == account->bytes)
		return;
	pthread_mutex_lock(&budget->lock);
	ASSERT(budget->held_bytes >= account->bytes);
	budget->held_bytes += bytes - account->bytes;
	account->bytes = bytes;
	pthread_mutex_unlock(&budget->lock);
}

void budget_request(struct budget *budget, struct budget_account *account, enum request_kind kind,
		    size_t bytes) {
	pthread_mutex_lock(&budget->lock);
	ASSERT(account->grant == GRANT_NONE && bytes > 0);
	account->reserved_bytes = bytes;
	account->kind = kind;
	account->grant = GRANT_WAITING;
	TAILQ_INSERT_TAIL(&budget->waiting[account->kind], account, link);
	pthread_mutex_unlock(&budget->lock);
}

static void grant(struct budget *budget, struct budget_account *account) {
	ASSERT(pthread_mutex_trylock(&budget->lock) == EBUSY);
	ASSERT(account->grant == GRANT_WAITING);
	TAILQ_REMOVE(&budget->waiting[account->kind], account, link);
	budget->held_bytes += account->reserved_bytes;
	budget->granted_counts[account->kind]++;
	account->grant = GRANT_GIVEN;
}

// Charges that were made without asking can fill the budget, and then no request would ever be
// granted. So one request of each kind may go past the limit. A value may not while the copies for
// slow readers are over their own limit, because storing it could cause yet another copy.
static bool may_grant(const struct budget *budget, const struct budget_account *account,
		      size_t copied_bytes) {
	if (copied_bytes + budget->held_bytes + account->reserved_bytes <= budget->limit_bytes)
		return true;
	return budget->granted_counts[account->kind] == 0 &&
	       (account->kind == REQUEST_LINE || copied_bytes <= budget->copy_limit_bytes);
}

bool budget_grant(struct budget *budget, size_t copied_bytes) {
	bool is_short = false;
	pthread_mutex_lock(&budget->lock);
	for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++) {
		struct budget_account *first;
		while ((first = TAILQ_FIRST(&budget->waiting[kind])) != NULL &&
		       may_grant(budget, first, copied_bytes))
			grant(budget, first);
		is_short |= first != NULL;
	}
	is_short |= budget->held_bytes + copied_bytes > budget->limit_bytes;
	pthread_mutex_unlock(&budget->lock);
	return is_short;
}

void budget_grant_now(struct budget *budget, struct budget_account *account) {
	pthread_mutex_lock(&budget->lock);
	if (account->grant == GRANT_WAITING)
		grant(budget, account);
	pthread_mutex_unlock(&budget->lock);
}

void budget_release(struct budget *budget, struct budget_account *account) {
	if (LIKELY(account->grant == GRANT_NONE))
		return;
	pthread_mutex_lock(&budget->lock);
	if (account->grant == GRANT_WAITING) {
		TAILQ_REMOVE(&budget->waiting[account->kind], account, link);
	} else {
		ASSERT(budget->held_bytes >= account->reserved_bytes);
		ASSERT(budget->granted_counts[account->kind] > 0);
		budget->held_bytes -= account->reserved_bytes;
		budget->granted_counts[account->kind]--;
	}
	account->grant = GRANT_NONE;
	account->reserved_bytes = 0;
	pthread_mutex_unlock(&budget->lock);
}
