// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Pipelined sets and deletes.

#include "common/base/random.h"
#include "stress/chaos/load.h"

#include <errno.h>

#define BATCH_WRITES 32
#define SETS_PER_PHASE 8192
// Those of the kept keys that take values of any size. The rest are small, and many.
#define LARGE_KEPT_KEYS 256
#define SMALL_BYTES 48
#define CHAINED_BYTES 32768

struct write {
	uint32_t key;
	uint32_t version;
};

static bool one_in(struct actor *actor, uint64_t odds) {
	return random_below(&actor->random_state, odds) == 0;
}

// The usual size changes with each phase, so that pages keep moving between size classes.
static size_t pick_length(struct actor *actor, uint32_t key) {
	uint64_t phase = actor->load->sets / SETS_PER_PHASE;
	uint64_t bound = 64U << random_below(&phase, 7);
	if (key_is_kept(key) && key >= LARGE_KEPT_KEYS)
		bound = SMALL_BYTES;
	else if (one_in(actor, 24))
		bound = CHAINED_BYTES;
	return VALUE_HEADER_BYTES + random_below(&actor->random_state, bound);
}

static void append_delete(struct actor *actor, struct write write) {
	buffer_append(&actor->request, SPAN("delete "));
	key_append(&actor->request, write.key);
	// A hold-off adds a guard to the index, which the next set removes.
	buffer_append(&actor->request, one_in(actor, 8) ? SPAN(" 1\r\n") : SPAN("\r\n"));
}

static void append_set(struct actor *actor, struct write write) {
	size_t length = pick_length(actor, write.key);
	bool expires = !key_is_kept(write.key) && one_in(actor, 8);
	buffer_append(&actor->request, SPAN("ms "));
	key_append(&actor->request, write.key);
	buffer_append_format(&actor->request, " %zu c F%u T%d\r\n", length,
			     version_flags(write.key, write.version), expires);
	value_append(&actor->request, write.key, write.version, length);
	buffer_append(&actor->request, SPAN("\r\n"));
}

// Each writer owns pairs of keys: a kept one and an evictable one.
static uint32_t pick_own_key(struct actor *actor) {
	uint32_t key = actor_pick_key(actor);
	if (actor->fresh_key < actor->load->keys_in_use && one_in(actor, 3)) {
		key = actor->fresh_key;
		actor->fresh_key += 2 * WRITER_COUNT;
	}
	return key - key % (2 * WRITER_COUNT) + 2 * actor->number + key % 2;
}

static struct write append_write(struct actor *actor) {
	uint32_t key = pick_own_key(actor);
	struct write write = {key, oracle_begin_write(&actor->load->oracle, key)};
	(version_is_delete(key, write.version) ? append_delete : append_set)(actor, write);
	return write;
}

static bool is_out_of_memory(struct span line) {
	return span_starts_with(line, SPAN("SERVER_ERROR out of memory"));
}

// A delete whose hold-off finds no memory is an error, but the value goes all the same.
static bool take_delete_reply(struct load *load, struct write write, struct span line) {
	oracle_acknowledge(&load->oracle, write.key, write.version);
	load->deletes++;
	return span_equal(line, SPAN("DELETED")) || span_equal(line, SPAN("NOT_FOUND")) ||
	       is_out_of_memory(line);
}

static bool take_set_reply(struct load *load, struct write write, struct span line) {
	if (is_out_of_memory(line)) {
		oracle_refuse(&load->oracle, write.key, write.version);
		load->sets_refused++;
		return true;
	}
	struct span stored = SPAN("HD c");
	uint64_t cas;
	if (!span_starts_with(line, stored) ||
	    !span_to_unsigned(span_skip(line, stored.length), &cas))
		return false;
	oracle_acknowledge(&load->oracle, write.key, write.version);
	load_require(load, oracle_check_cas(&load->oracle, write.key, write.version, cas),
		     (struct reading){write.key, write.version}, "a set");
	load_require(load, oracle_check_earlier_miss(&load->oracle, write.key, write.version),
		     (struct reading){write.key, write.version}, "a read during a set");
	load->sets++;
	return true;
}

static int take_reply(struct actor *actor, struct write write, struct error *error) {
	struct span line;
	int status = remote_read_line(&actor->remote, &line, error);
	if (status < 0 && status != -EREMOTEIO)
		return status;
	bool expected = version_is_delete(write.key, write.version)
				? take_delete_reply(actor->load, write, line)
				: take_set_reply(actor->load, write, line);
	return expected ? 0 : remote_refuse_line(&actor->remote, line, error);
}

void *write_over_tcp(void *argument) {
	struct actor *actor = argument;
	while (actor_connect(actor)) {
		struct write writes[BATCH_WRITES];
		for (size_t i = 0; i < BATCH_WRITES; i++)
			writes[i] = append_write(actor);
		struct error error;
		int status = remote_flush(&actor->remote, &actor->request, &error);
		size_t answered = 0;
		while (status == 0 && answered < BATCH_WRITES &&
		       (status = take_reply(actor, writes[answered], &error)) == 0)
			answered++;
		actor->load->unanswered += BATCH_WRITES - answered;
		for (size_t i = answered; i < BATCH_WRITES; i++)
			oracle_note_unanswered(&actor->load->oracle, writes[i].key,
					       writes[i].version);
		if (status < 0)
			actor_disconnect(actor, status, &error);
	}
	return NULL;
}
