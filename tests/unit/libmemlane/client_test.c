// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The client's reading of replies, under every way of cutting, damaging and shuffling them.

#include "common/base/random.h"
#include "libmemlane/transport/transport.h"
#include "libmemlane/transport/udp_request.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define KEY_COUNT 3
#define VALUE_BYTES 3000
#define DATAGRAM_LIMIT 16

static const struct {
	enum command_kind kind;
	const char *text;
	enum memlane_status status;
	const char *value;
	uint64_t token;
} replies[] = {
	{COMMAND_GET, "VALUE k 7 5\r\nEND\r\n\r\nEND\r\n", MEMLANE_OK, "END\r\n", 0},
	{COMMAND_GET, "END\r\n", MEMLANE_MISS, "", 0},
	{COMMAND_GET, "VA 2 f7 kk t-1 V9\r\nhi\r\n", MEMLANE_OK, "hi", 0},
	{COMMAND_GET, "VA 0 f0 kk Z\r\n\r\n", MEMLANE_MISS, "", 0},
	{COMMAND_LEASE, "VA 0 f0 kk c12 W\r\n\r\n", MEMLANE_MISS, "", 12},
	{COMMAND_LEASE, "VA 3 f0 kk c12 Z X\r\nold\r\n", MEMLANE_MISS, "old", 0},
	{COMMAND_LEASE, "LVALUE k 55 0 0\r\n\r\nEND\r\n", MEMLANE_MISS, "", 55},
	{COMMAND_LEASE, "LVALUE k 1 0 3\r\nold\r\nEND\r\n", MEMLANE_MISS, "old", 0},
	{COMMAND_FILL, "STALE_STORED\r\n", MEMLANE_REFUSED, "", 0},
	{COMMAND_SET, "SERVER_ERROR out of memory\r\n", MEMLANE_SERVER_ERROR, "", 0},
};

// From a block of exactly its length, so that ASan sees any read past it.
static enum reply_progress read_copy(enum command_kind kind, struct span text) {
	char *copy = memcpy(malloc(text.length), text.data, text.length);
	struct span input = {copy, text.length};
	struct command_reply reply;
	enum reply_progress progress = command_read_reply(
		&(struct command){.kind = kind, .key = SPAN("k")}, &input, &reply);
	assert_true(progress == REPLY_COMPLETE ? input.length < text.length
					       : input.length == text.length);
	free(copy);
	return progress;
}

static void a_reply_is_read_whole_or_waited_for(UNUSED void **state) {
	for (size_t i = 0; i < ARRAY_LENGTH(replies); i++) {
		struct span input = span_of(replies[i].text);
		for (size_t length = 1; length < input.length; length++)
			assert_int_equal(
				read_copy(replies[i].kind, (struct span){input.data, length}),
				REPLY_INCOMPLETE);
		struct command_reply reply;
		struct command command = {.kind = replies[i].kind, .key = SPAN("k")};
		assert_int_equal(command_read_reply(&command, &input, &reply), REPLY_COMPLETE);
		assert_int_equal(input.length, 0);
		assert_int_equal(reply.answer.status, replies[i].status);
		assert_int_equal(reply.answer.won_lease ? reply.answer.cas : 0, replies[i].token);
		assert_true(span_equal(reply.answer.value, span_of(replies[i].value)));
	}
}

static void what_cannot_be_the_answer_is_malformed(UNUSED void **state) {
	static const char *const texts[] = {
		"VALUE other 0 1\r\nx\r\nEND\r\n",
		"VA 1 kother\r\nx\r\n",
		"VA 1\r\nx\r\n",
		"VALUE k 0 1\r\nxy\r\nEND\r\n",
		"VALUE k 0 18446744073709551615\r\n",
		"VALUE k 0 1\r\nx\r\nSTORED\r\n",
		"STORED\r\n",
		"HTTP/1.1 400 Bad Request\r\n",
		"\n",
	};
	for (size_t i = 0; i < ARRAY_LENGTH(texts); i++)
		assert_int_equal(read_copy(COMMAND_GET, span_of(texts[i])), REPLY_MALFORMED);
}

static void a_damaged_reply_is_read_within_its_bounds(UNUSED void **state) {
	static const char letters[] = "0159 \r\nVAkt-";
	uint64_t random = 1;
	for (unsigned round = 0; round < 200000; round++) {
		size_t i = random_below(&random, ARRAY_LENGTH(replies));
		char text[64];
		size_t length = strlen(replies[i].text);
		memcpy(text, replies[i].text, length + 1);
		for (unsigned change = 0; change < 2; change++)
			text[random_below(&random, length)] =
				letters[random_below(&random, sizeof(letters))];
		read_copy(replies[i].kind, (struct span){text, length});
	}
}

struct exchange {
	struct command commands[KEY_COUNT];
	size_t count;
	struct piece {
		struct datagram_header header;
		size_t length;
		char body[DATAGRAM_BODY_BYTES];
	} pieces[DATAGRAM_LIMIT];
};

// Each key's value is its letter over and over. A hit is noted in the command's token.
static void check_answer(struct command *command, const struct answer *answer) {
	assert_int_equal(answer->status, MEMLANE_OK);
	assert_int_equal(answer->value.length, VALUE_BYTES);
	assert_int_equal(answer->value.data[0], command->key.data[0]);
	assert_memory_equal(answer->value.data, answer->value.data + 1, VALUE_BYTES - 1);
	command->token++;
}

static void cut_message(struct exchange *exchange, struct span message) {
	uint16_t total = datagram_count(message.length);
	for (uint16_t sequence = 0; sequence < total; sequence++) {
		struct piece *piece = &exchange->pieces[exchange->count++];
		struct span body = datagram_body(message, sequence);
		piece->header = (struct datagram_header){0, sequence, total};
		piece->length = body.length;
		memcpy(piece->body, body.data, body.length);
	}
}

static void answer_gets(struct exchange *exchange, bool splits) {
	char message[2 * KEY_COUNT * VALUE_BYTES];
	char *end = stpcpy(message, "MN\r\n");
	for (int i = 0; i < KEY_COUNT; i++) {
		if (splits) {
			cut_message(exchange, span_of(message));
			end = message;
		}
		end += sprintf(end, "VALUE %c 0 %d\r\n", 'a' + i, VALUE_BYTES);
		end = stpcpy((char *)memset(end, 'a' + i, VALUE_BYTES) + VALUE_BYTES, "\r\n");
	}
	stpcpy(end, "END\r\n");
	cut_message(exchange, span_of(message));
}

// Delivers pieces at random, so with loss, repeats and reordering. Returns how many keys hit.
static uint64_t run_exchange(struct server *server, bool splits, uint64_t *random) {
	struct exchange exchange = {0};
	struct udp_request request = {.server = server, .key_count = KEY_COUNT};
	TAILQ_INIT(&request.commands);
	for (size_t i = 0; i < KEY_COUNT; i++) {
		exchange.commands[i] = (struct command){
			.kind = COMMAND_GET, .key = {&"abc"[i], 1}, .done = check_answer};
		TAILQ_INSERT_TAIL(&request.commands, &exchange.commands[i], link);
	}
	answer_gets(&exchange, splits);
	for (unsigned i = 0; i < 20 && !TAILQ_EMPTY(&request.commands); i++) {
		const struct piece *piece = &exchange.pieces[random_below(random, exchange.count)];
		udp_request_accept(&request, piece->header,
				   (struct span){piece->body, piece->length});
	}
	free(request.message);
	server_take_udp_queue(server, &server->stream.unsent);
	TAILQ_INIT(&server->stream.unsent);
	return exchange.commands[0].token + exchange.commands[1].token + exchange.commands[2].token;
}

static void pieces_of_different_values_are_never_joined(UNUSED void **state) {
	struct memlane_config *config = memlane_config_of_servers("127.0.0.1", NULL);
	struct transport transport = {.settings = config->settings};
	assert_int_equal(transport_open(&transport, config, &(struct error){0}), 0);
	uint64_t random = 1, hits[2] = {0};
	for (unsigned round = 0; round < 4000; round++)
		hits[round % 2] += run_exchange(&transport.servers[0], round % 2, &random);
	assert_true(hits[0] > 2000);
	assert_int_equal(hits[1], 0);
	transport_close(&transport);
	memlane_config_free(config);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_reply_is_read_whole_or_waited_for),
		cmocka_unit_test(what_cannot_be_the_answer_is_malformed),
		cmocka_unit_test(a_damaged_reply_is_read_within_its_bounds),
		cmocka_unit_test(pieces_of_different_values_are_never_joined),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
