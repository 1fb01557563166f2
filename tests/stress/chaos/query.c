// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stress/chaos/query.h"

#include "common/base/random.h"

// In the stores of these tests, anything longer is a chain of chunks.
#define CHUNK_LIMIT_BYTES 8192

static void add_key(struct query *query, struct actor *actor, uint32_t key) {
	// With a key named twice, the reply would not tell which mention a lone hit answers.
	for (unsigned i = 0; i < query->key_count; i++)
		if (query->readings[i].key == key)
			return;
	query->readings[query->key_count++] = oracle_begin_read(&actor->load->oracle, key);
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

static enum verdict check_miss(struct load *load, struct reading reading) {
	load->misses++;
	return oracle_check_miss(&load->oracle, reading);
}

// The value beside a lease is declared stale, but it must still be whole.
static enum verdict check_lease(struct load *load, struct reading reading,
				const struct parsed_reply *block) {
	if (block->data.length > 0 && value_version(reading.key, block->data) == 0)
		return VERDICT_TORN;
	enum verdict verdict = check_miss(load, reading);
	if (verdict != VERDICT_SOUND || block->lease_is_taken)
		return verdict;
	load->leases++;
	return oracle_check_token(&load->oracle, block->cas);
}

static enum verdict check_block(struct load *load, struct reading reading,
				const struct parsed_reply *block, enum remote_transport transport) {
	if (block->type == REPLY_LVALUE)
		return check_lease(load, reading, block);
	*(transport == REMOTE_UDP ? &load->udp_hits : &load->tcp_hits) += 1;
	load->kept_hits += key_is_kept(reading.key);
	load->chained_hits += block->data.length > CHUNK_LIMIT_BYTES;
	return oracle_check_hit(&load->oracle, reading, block->data, block->flags, block->cas);
}

void query_check(struct query *query, struct load *load, struct span reply,
		 enum remote_transport transport) {
	const char *path = transport == REMOTE_UDP ? "UDP" : "TCP";
	for (unsigned i = 0; i < query->key_count; i++) {
		struct reading reading = query->readings[i];
		struct span rest = reply;
		struct parsed_reply block;
		if (reply_parse(&rest, &block) == REPLY_COMPLETE &&
		    (block.type == REPLY_VALUE || block.type == REPLY_LVALUE) &&
		    key_has_name(reading.key, block.key)) {
			load_require(load, check_block(load, reading, &block, transport), reading,
				     path);
			reply = rest;
		} else {
			load_require(load, check_miss(load, reading), reading, path);
		}
	}
	if (!span_equal(reply, SPAN("END\r\n")))
		load_fail("torn: a reply over %s goes on with '%.*s'", path,
			  (int)MIN(reply.length, 80), reply.data);
	query->key_count = 0;
}
