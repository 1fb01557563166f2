// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stress/chaos/query.h"

#include "common/base/random.h"

#define LEASE_TOKEN_WAIT 1
// In the stores of these tests, anything longer is a chain of chunks.
#define CHUNK_LIMIT_BYTES 8192

// VALUE KEY FLAGS LENGTH [CAS], or LVALUE KEY TOKEN FLAGS LENGTH, and the data.
struct block {
	bool is_lease;
	struct span key;
	uint64_t flags;
	uint64_t token;
	struct span data;
};

static void add_key(struct query *query, struct actor *actor, uint32_t key) {
	// With a key named twice, the reply would not tell which mention a lone hit answers.
	for (unsigned i = 0; i < query->key_count; i++)
		if (query->readings[i].key == key)
			return;
	query->readings[query->key_count++] = ledger_begin_read(&actor->load->ledger, key);
	buffer_append(&actor->request, SPAN(" "));
	key_append(&actor->request, key);
}

void query_begin_random(struct query *query, struct actor *actor) {
	static const struct {
		const char *verb;
		unsigned key_count;
	} kinds[] = {{"get", 1}, {"get", 1},  {"gets", 1}, {"lease-get", 1},
		     {"get", 4}, {"gets", 6}, {"get", 7},  {"gets", 7}};
	uint64_t kind = random_below(&actor->random_state, ARRAY_LENGTH(kinds));
	query->key_count = 0;
	buffer_append(&actor->request, span_of(kinds[kind].verb));
	for (unsigned i = 0; i < kinds[kind].key_count; i++)
		add_key(query, actor, actor_pick_key(actor));
	buffer_append(&actor->request, SPAN("\r\n"));
}

void query_begin_range(struct query *query, struct actor *actor, uint32_t first_key) {
	query->key_count = 0;
	buffer_append(&actor->request, SPAN("gets"));
	for (uint32_t i = 0; i < QUERY_KEY_LIMIT; i++)
		add_key(query, actor, first_key + i);
	buffer_append(&actor->request, SPAN("\r\n"));
}

static bool take_number(struct span *words, uint64_t *number) {
	return span_to_unsigned(span_take_word(words), number);
}

static bool take_block(struct span *reply, struct block *block) {
	const char *end = memmem(reply->data, reply->length, "\r\n", 2);
	if (end == NULL)
		return false;
	struct span words = {reply->data, (size_t)(end - reply->data)};
	struct span rest = span_skip(*reply, words.length + 2);
	struct span verb = span_take_word(&words);
	*block = (struct block){span_equal(verb, SPAN("LVALUE")), .key = span_take_word(&words)};
	uint64_t length;
	if (!(block->is_lease ? take_number(&words, &block->token)
			      : span_equal(verb, SPAN("VALUE"))) ||
	    !take_number(&words, &block->flags) || !take_number(&words, &length) ||
	    (words.length > 0 && !take_number(&words, &block->token)) || length > rest.length ||
	    !span_starts_with(span_skip(rest, length), SPAN("\r\n")))
		return false;
	block->data = (struct span){rest.data, length};
	*reply = span_skip(rest, length + 2);
	return true;
}

static enum verdict judge_miss(struct load *load, struct reading reading) {
	load->misses++;
	return ledger_judge_miss(&load->ledger, reading);
}

// The value beside a lease is declared stale, but it must still be whole.
static enum verdict judge_lease(struct load *load, struct reading reading,
				const struct block *block) {
	if (block->data.length > 0 && value_version(reading.key, block->data) == 0)
		return VERDICT_TORN;
	enum verdict verdict = judge_miss(load, reading);
	if (verdict != VERDICT_SOUND || block->token == LEASE_TOKEN_WAIT)
		return verdict;
	load->leases++;
	return ledger_judge_token(&load->ledger, block->token);
}

static enum verdict judge_block(struct load *load, struct reading reading,
				const struct block *block, enum remote_transport transport) {
	if (block->is_lease)
		return judge_lease(load, reading, block);
	*(transport == REMOTE_UDP ? &load->udp_hits : &load->tcp_hits) += 1;
	load->kept_hits += key_is_kept(reading.key);
	load->chained_hits += block->data.length > CHUNK_LIMIT_BYTES;
	return ledger_judge_hit(&load->ledger, reading, block->data, block->flags, block->token);
}

void query_judge(struct query *query, struct load *load, struct span reply,
		 enum remote_transport transport) {
	const char *path = transport == REMOTE_UDP ? "UDP" : "TCP";
	for (unsigned i = 0; i < query->key_count; i++) {
		struct reading reading = query->readings[i];
		struct span rest = reply;
		struct block block;
		if (take_block(&rest, &block) && key_has_name(reading.key, block.key)) {
			load_require(load, judge_block(load, reading, &block, transport), reading,
				     path);
			reply = rest;
		} else {
			load_require(load, judge_miss(load, reading), reading, path);
		}
	}
	if (!span_equal(reply, SPAN("END\r\n")))
		load_fail("torn: a reply over %s goes on with '%.*s'", path,
			  (int)MIN(reply.length, 80), reply.data);
	query->key_count = 0;
}
