// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Feeds a server's bytes to the reply parser, to the library's reading of a TCP reply, and to its
// reassembly of a UDP reply. The first byte of an input chooses which, and with what options.

#include "common/base/assertions.h"
#include "libmemlane/abi.h"
#include "libmemlane/transport/transport.h"
#include "libmemlane/transport/udp_request.h"

#include <stdlib.h>

#define KEY_COUNT 3
// How many shorter inputs are tried, back from the end of each whole reply.
#define CUT_LIMIT 8

static bool lies_within(struct span part, struct span whole) {
	return part.length == 0 ||
	       (part.data >= whole.data && part.data + part.length <= whole.data + whole.length);
}

// A reply must lie in the bytes that were taken, and must be waited for until its last byte.
static void parse_all(struct span input) {
	struct parsed_reply reply;
	struct span rest = input;
	for (; reply_parse(&rest, &reply) == REPLY_COMPLETE; input = rest) {
		struct span taken = {input.data, input.length - rest.length};
		ASSERT(taken.length > 0 && lies_within(reply.line, taken));
		ASSERT(lies_within(reply.key, reply.line) && lies_within(reply.data, taken));
		for (size_t cut = 1; cut <= MIN(taken.length, CUT_LIMIT); cut++) {
			struct span part = {taken.data, taken.length - cut};
			ASSERT(reply_parse(&part, &reply) == REPLY_INCOMPLETE);
		}
	}
	ASSERT(rest.data == input.data && rest.length == input.length);
}

// No command may be answered with another key's value (invariant 1).
static void check_answer(const struct command *command, const struct answer *answer) {
	ASSERT(answer->value.data == NULL || span_equal(answer->key, command->key));
}

// A value for the caller comes only from a command that asks for one, and no reply to another
// command may pass for the delivery of a delete.
static void check_tcp_reply(const struct command *command, const struct command_reply *reply) {
	enum command_kind kind = command->kind;
	bool reads = kind == COMMAND_GET || kind == COMMAND_GAT || kind == COMMAND_LEASE;
	bool counts = kind == COMMAND_INCR || kind == COMMAND_DECR;
	bool is_ok = reply->answer.status == MEMLANE_OK;
	if (reads && !key_needs_base64(command->key))
		check_answer(command, &reply->answer);
	ASSERT(!reads || !is_ok || reply->answer.has_value);
	ASSERT(!reply->answer.has_value || reads || counts || kind == COMMAND_META);
	ASSERT(!counts || !is_ok || reply->type == REPLY_NUMBER || reply->answer.has_value);
	ASSERT(kind != COMMAND_DELETE || !is_ok || reply->type == REPLY_DELETED ||
	       reply->type == REPLY_META_HEADER || reply->type == REPLY_OK);
	ASSERT(!command_broke_stream(command, reply) || !is_ok);
}

static void read_tcp_replies(struct span input, unsigned options) {
	struct command command = {.kind = (options & 31) % (COMMAND_RELEASE + 1),
				  .key = options & 32 ? SPAN("a b") : SPAN("a"),
				  .as_stored = options & 64};
	if (command.kind == COMMAND_META)
		command.meta = options & 64 ? SPAN("ms") : SPAN("mg v");
	struct span rest = input;
	for (struct command_reply reply;
	     command_read_reply(&command, &rest, &reply) == REPLY_COMPLETE; input = rest) {
		struct span taken = {input.data, input.length - rest.length};
		ASSERT(lies_within(reply.answer.value, taken) &&
		       lies_within(reply.answer.message, taken));
		check_tcp_reply(&command, &reply);
	}
	ASSERT(rest.data == input.data);
}

// Counts the command's outcomes in its token.
static void get_done(struct command *command, const struct answer *answer) {
	check_answer(command, answer);
	command->token++;
}

static void count_requeued(struct command_list *commands) {
	for (struct command *command; (command = command_pop(commands)) != NULL;)
		command->token++;
}

// A datagram is given as its sequence number, its total and its length, in a byte each. So that
// short inputs reach reassembly, a length of 255 stands for a full body of one letter, and 254 for
// the same after 32 bytes of text.
static void deliver_datagram(struct udp_request *request, struct span *input) {
	const uint8_t *head = (const uint8_t *)input->data;
	*input = span_skip(*input, 3);
	size_t text_bytes = MIN(head[2] == 255 ? 0 : head[2] == 254 ? 32U : head[2], input->length);
	size_t length = head[2] >= 254 ? DATAGRAM_BODY_BYTES : text_bytes;
	// A block of exactly that length lets ASan see a read past it.
	char *body = malloc(MAX(length, 1));
	ASSERT(body != NULL);
	memcpy(memset(body, 'x', length), input->data, text_bytes);
	*input = span_skip(*input, text_bytes);
	udp_request_accept(request, (struct datagram_header){0, head[0], head[1]},
			   (struct span){body, length});
	free(body);
}

// Each get must be answered, queued again or still open, and only one of those.
static void reassemble(struct server *server, struct span input, unsigned options) {
	struct command gets[KEY_COUNT];
	size_t count = 1 + options % KEY_COUNT;
	server->splits_replies = options & 4;
	for (size_t i = 0; i < count; i++) {
		gets[i] = (struct command){.kind = COMMAND_GET,
					   .key = {&"abc"[i], 1},
					   .details = options & 8,
					   .with_cas = options & 16,
					   .as_stored = options & 32,
					   .done = get_done};
		server_queue_udp(server, &gets[i]);
	}
	char storage[DATAGRAM_BODY_BYTES];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	struct udp_request request = {.server = server};
	udp_request_compose(&request, count, &text);
	while (input.length >= 3 && !TAILQ_EMPTY(&request.commands))
		deliver_datagram(&request, &input);
	free(request.message);
	server_take_udp_queue(server, &request.commands);
	count_requeued(&request.commands);
	count_requeued(&server->stream.unsent);
	for (size_t i = 0; i < count; i++)
		ASSERT(gets[i].token == 1);
}

// Nothing is ever sent to it.
static struct server *the_server(void) {
	static struct transport transport;
	static struct memlane_config *config;
	if (config == NULL) {
		config = memlane_config_of_servers("127.0.0.1", NULL);
		ASSERT(config != NULL);
		transport.settings = config->settings;
		ASSERT(transport_open(&transport, config, &(struct error){0}) == 0);
	}
	return &transport.servers[0];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	if (size == 0)
		return 0;
	struct span input = {(const char *)data + 1, size - 1};
	if (data[0] & 0x80) {
		reassemble(the_server(), input, data[0] & 0x7f);
	} else {
		parse_all(input);
		read_tcp_replies(input, data[0]);
	}
	return 0;
}
