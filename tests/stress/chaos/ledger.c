// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stress/chaos/ledger.h"

#include <stdlib.h>

// Each start of the control plane skips about a million tokens. Only the pages touched take memory.
#define TOKEN_LIMIT (1ULL << 32)

const char *verdict_text(enum verdict verdict) {
#define VERDICT_TEXT(name, text) text,
	static const char *const texts[] = {VERDICTS(VERDICT_TEXT)};
	return texts[verdict];
}

bool ledger_init(struct ledger *ledger) {
	ledger->accounts = calloc(KEY_COUNT, sizeof(*ledger->accounts));
	ledger->tokens = calloc(TOKEN_LIMIT / 64, sizeof(*ledger->tokens));
	for (uint32_t key = 0; ledger->accounts != NULL && key < KEY_COUNT; key++)
		pthread_mutex_init(&ledger->accounts[key].lock, NULL);
	return ledger->accounts != NULL && ledger->tokens != NULL;
}

void ledger_free(struct ledger *ledger) {
	free(ledger->accounts);
	free((void *)ledger->tokens);
}

uint32_t ledger_begin_write(struct ledger *ledger, uint32_t key) {
	return ++ledger->accounts[key].sent;
}

void ledger_acknowledge(struct ledger *ledger, uint32_t key, uint32_t version) {
	_Atomic uint32_t *floor = &ledger->accounts[key].floor;
	uint32_t seen = *floor;
	while (seen < version && !atomic_compare_exchange_weak(floor, &seen, version))
		continue;
}

// A set that fails removes the old value.
void ledger_refuse(struct ledger *ledger, uint32_t key, uint32_t version) {
	ledger->accounts[key].refused = version;
	ledger->accounts[key].doubted = version;
	ledger_acknowledge(ledger, key, version);
}

void ledger_note_unanswered(struct ledger *ledger, uint32_t key, uint32_t version) {
	ledger->accounts[key].doubted = version;
}

struct reading ledger_begin_read(const struct ledger *ledger, uint32_t key) {
	return (struct reading){key, ledger->accounts[key].floor};
}

enum verdict ledger_judge_token(struct ledger *ledger, uint64_t token) {
	uint64_t bit = 1ULL << token % 64;
	uint64_t before = atomic_fetch_or(&ledger->tokens[token % TOKEN_LIMIT / 64], bit);
	return before & bit ? VERDICT_TOKEN_REUSED : VERDICT_SOUND;
}

enum verdict ledger_judge_cas(struct ledger *ledger, uint32_t key, uint32_t version, uint64_t cas) {
	struct account *account = &ledger->accounts[key];
	enum verdict verdict = VERDICT_SOUND;
	pthread_mutex_lock(&account->lock);
	if (version > account->token_version) {
		account->token_version = version;
		account->token = cas;
		verdict = ledger_judge_token(ledger, cas);
	} else if (version == account->token_version && cas != account->token) {
		verdict = VERDICT_TOKEN_CHANGED;
	}
	pthread_mutex_unlock(&account->lock);
	return verdict;
}

enum verdict ledger_judge_hit(struct ledger *ledger, struct reading reading, struct span value,
			      uint64_t flags, uint64_t cas) {
	const struct account *account = &ledger->accounts[reading.key];
	uint32_t version = value_version(reading.key, value);
	if (version == 0 || flags != version_flags(reading.key, version))
		return VERDICT_TORN;
	if (version < reading.floor)
		return VERDICT_STALE;
	if (version > account->sent || version == account->refused)
		return VERDICT_UNWRITTEN;
	// What one reader has seen, no later one may see undone, even after a kill.
	ledger_acknowledge(ledger, reading.key, version);
	return cas != 0 ? ledger_judge_cas(ledger, reading.key, version, cas) : VERDICT_SOUND;
}

enum verdict ledger_judge_miss(struct ledger *ledger, struct reading reading) {
	struct account *account = &ledger->accounts[reading.key];
	if (!key_is_kept(reading.key) || account->doubted >= reading.floor)
		return VERDICT_SOUND;
	uint32_t sent = account->sent;
	for (uint32_t version = reading.floor; version <= sent; version++)
		if (version_is_delete(reading.key, version))
			return VERDICT_SOUND;
	if (sent == reading.floor)
		return VERDICT_LOST;
	pthread_mutex_lock(&account->lock);
	account->miss_floor = reading.floor;
	account->miss_sent = sent;
	pthread_mutex_unlock(&account->lock);
	return VERDICT_SOUND;
}

enum verdict ledger_judge_earlier_miss(struct ledger *ledger, uint32_t key, uint32_t version) {
	struct account *account = &ledger->accounts[key];
	pthread_mutex_lock(&account->lock);
	bool is_lost = version >= account->miss_sent && account->doubted < account->miss_floor;
	pthread_mutex_unlock(&account->lock);
	return is_lost ? VERDICT_LOST : VERDICT_SOUND;
}
