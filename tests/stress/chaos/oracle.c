// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stress/chaos/oracle.h"

#include <stdlib.h>

// Each start of the control plane skips about a million tokens. Only the pages touched take memory.
#define TOKEN_LIMIT (1ULL << 32)

const char *verdict_text(enum verdict verdict) {
#define VERDICT_TEXT(name, text) text,
	static const char *const texts[] = {VERDICTS(VERDICT_TEXT)};
	return texts[verdict];
}

bool oracle_init(struct oracle *oracle) {
	oracle->histories = calloc(KEY_COUNT, sizeof(*oracle->histories));
	oracle->tokens = calloc(TOKEN_LIMIT / 64, sizeof(*oracle->tokens));
	for (uint32_t key = 0; oracle->histories != NULL && key < KEY_COUNT; key++)
		pthread_mutex_init(&oracle->histories[key].lock, NULL);
	return oracle->histories != NULL && oracle->tokens != NULL;
}

void oracle_free(struct oracle *oracle) {
	free(oracle->histories);
	free((void *)oracle->tokens);
}

uint32_t oracle_begin_write(struct oracle *oracle, uint32_t key) {
	return ++oracle->histories[key].sent;
}

void oracle_acknowledge(struct oracle *oracle, uint32_t key, uint32_t version) {
	_Atomic uint32_t *floor = &oracle->histories[key].floor;
	uint32_t seen = *floor;
	while (seen < version && !atomic_compare_exchange_weak(floor, &seen, version))
		continue;
}

// A set that fails removes the old value.
void oracle_refuse(struct oracle *oracle, uint32_t key, uint32_t version) {
	oracle->histories[key].refused = version;
	oracle->histories[key].maybe_refused = version;
	oracle_acknowledge(oracle, key, version);
}

void oracle_note_unanswered(struct oracle *oracle, uint32_t key, uint32_t version) {
	oracle->histories[key].maybe_refused = version;
}

struct reading oracle_begin_read(const struct oracle *oracle, uint32_t key) {
	return (struct reading){key, oracle->histories[key].floor};
}

enum verdict oracle_check_token(struct oracle *oracle, uint64_t token) {
	uint64_t bit = 1ULL << token % 64;
	uint64_t before = atomic_fetch_or(&oracle->tokens[token % TOKEN_LIMIT / 64], bit);
	return before & bit ? VERDICT_TOKEN_REUSED : VERDICT_SOUND;
}

enum verdict oracle_check_cas(struct oracle *oracle, uint32_t key, uint32_t version, uint64_t cas) {
	struct key_history *history = &oracle->histories[key];
	enum verdict verdict = VERDICT_SOUND;
	pthread_mutex_lock(&history->lock);
	if (version > history->token_version) {
		history->token_version = version;
		history->token = cas;
		verdict = oracle_check_token(oracle, cas);
	} else if (version == history->token_version && cas != history->token) {
		verdict = VERDICT_TOKEN_CHANGED;
	}
	pthread_mutex_unlock(&history->lock);
	return verdict;
}

enum verdict oracle_check_hit(struct oracle *oracle, struct reading reading, struct span value,
			      uint64_t flags, uint64_t cas) {
	const struct key_history *history = &oracle->histories[reading.key];
	uint32_t version = value_version(reading.key, value);
	if (version == 0 || flags != version_flags(reading.key, version))
		return VERDICT_TORN;
	if (version < reading.floor)
		return VERDICT_STALE;
	if (version > history->sent || version == history->refused)
		return VERDICT_UNWRITTEN;
	// What one reader has seen, no later one may see undone, even after a kill.
	oracle_acknowledge(oracle, reading.key, version);
	return cas != 0 ? oracle_check_cas(oracle, reading.key, version, cas) : VERDICT_SOUND;
}

enum verdict oracle_check_miss(struct oracle *oracle, struct reading reading) {
	struct key_history *history = &oracle->histories[reading.key];
	if (!key_is_kept(reading.key) || history->maybe_refused >= reading.floor)
		return VERDICT_SOUND;
	uint32_t sent = history->sent;
	for (uint32_t version = reading.floor; version <= sent; version++)
		if (version_is_delete(reading.key, version))
			return VERDICT_SOUND;
	if (sent == reading.floor)
		return VERDICT_LOST;
	pthread_mutex_lock(&history->lock);
	history->miss_floor = reading.floor;
	history->miss_sent = sent;
	pthread_mutex_unlock(&history->lock);
	return VERDICT_SOUND;
}

enum verdict oracle_check_earlier_miss(struct oracle *oracle, uint32_t key, uint32_t version) {
	struct key_history *history = &oracle->histories[key];
	pthread_mutex_lock(&history->lock);
	bool is_lost =
		version >= history->miss_sent && history->maybe_refused < history->miss_floor;
	pthread_mutex_unlock(&history->lock);
	return is_lost ? VERDICT_LOST : VERDICT_SOUND;
}
