// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/udp_request.h"

#include <stdlib.h>

// The most that an mg line takes besides its key.
#define KEY_OVERHEAD_BYTES (sizeof("mg  v f k c t V\r\n") - 1)

static bool wants_meta(const struct command *command) {
	return command->details || command->as_meta;
}

// Takes as many gets as fit in `space_bytes` of request text, and at least one.
static void take_gets(struct udp_request *request, size_t key_limit, size_t space_bytes) {
	struct server *server = request->server;
	size_t key_bytes = 0;
	for (struct command *next;
	     request->key_count < key_limit && (next = TAILQ_FIRST(&server->udp_queue)) != NULL;) {
		bool as_meta = request->as_meta || wants_meta(next);
		size_t overhead = as_meta ? KEY_OVERHEAD_BYTES : 1;
		key_bytes += next->key.length;
		if (request->key_count > 0 &&
		    (next->alone || key_bytes + (request->key_count + 1) * overhead > space_bytes))
			return;
		server_pop_udp_queue(server);
		TAILQ_INSERT_TAIL(&request->commands, next, link);
		request->key_count++;
		request->as_meta = as_meta;
		request->details |= next->details;
		request->with_cas |= next->with_cas;
		if (next->alone)
			return;
	}
}

void udp_request_compose(struct udp_request *request, size_t key_limit, struct buffer *text) {
	struct server *server = request->server;
	const struct dialect *dialect = server->stream.dialect;
	TAILQ_INIT(&request->commands);
	request->as_meta = request->expects_split = server->splits_replies;
	take_gets(request, key_limit, text->capacity - strlen("mn\r\ngets\r\n"));
	if (request->key_count > 1)
		buffer_append(text, SPAN("mn\r\n"));
	if (!request->as_meta)
		buffer_append(text, request->with_cas ? SPAN("gets") : SPAN("get"));
	// Every key is asked for alike, so that two gets of one key can take either's answer.
	struct command line = {
		.kind = COMMAND_GET, .details = request->details, .with_cas = request->with_cas};
	const struct command *command;
	TAILQ_FOREACH(command, &request->commands, link) {
		line.key = command->key;
		if (request->as_meta) {
			command_write_meta_get(text, &line, dialect == NULL || dialect->versions);
		} else {
			buffer_append(text, SPAN(" "));
			buffer_append(text, command->key);
		}
	}
	if (!request->as_meta)
		buffer_append(text, SPAN("\r\n"));
}

// `reason` is the commands' answer if the client may use only UDP.
static void give_up(struct udp_request *request, const struct answer *reason) {
	struct transport *transport = request->server->transport;
	for (struct command *command; (command = command_pop(&request->commands)) != NULL;) {
		if (transport->settings.udp_only) {
			command->done(command, reason);
		} else {
			transport->counters.udp_keys_to_tcp++;
			command->over_udp = false;
			server_submit(request->server, command);
		}
	}
}

void udp_request_move_to_tcp(struct udp_request *request, const char *cause) {
	give_up(request, &(struct answer){MEMLANE_UNAVAILABLE, .message = span_of(cause)});
}

// The server splits its replies in a way that this request did not allow for.
static void ask_again(struct udp_request *request) {
	request->server->splits_replies = true;
	for (struct command *command; (command = command_pop(&request->commands)) != NULL;) {
		command->alone = request->expects_split;
		command->as_meta = true;
		server_queue_udp(request->server, command);
	}
}

static void answer_command(struct udp_request *request, struct command *command,
			   struct answer *answer) {
	TAILQ_REMOVE(&request->commands, command, link);
	// A meta lease is held as an empty item, which only mg can tell from an empty value.
	const struct dialect *known = request->server->endpoint->dialect;
	if (!request->as_meta && answer->value.length == 0 && answer->status == MEMLANE_OK &&
	    !command->as_stored && (known == NULL || known->meta)) {
		command->as_meta = true;
		server_queue_udp(request->server, command);
	} else {
		command_adjust_answer(command, answer);
		server_note_read(request->server, true);
		command->done(command, answer);
	}
}

static struct command *find_command(const struct udp_request *request, struct span key) {
	struct command *command;
	TAILQ_FOREACH(command, &request->commands, link) {
		if (span_equal(command->key, key))
			break;
	}
	return command;
}

// The reply to `get` says nothing of a miss, so the misses are the keys that are left at its END.
static void read_replies(struct udp_request *request, struct span message) {
	for (struct command_reply reply; message.length > 0;) {
		if (command_read_any_reply(&message, &reply) != REPLY_COMPLETE) {
			udp_request_move_to_tcp(request, FAULT_MALFORMED);
			return;
		}
		if (reply.answer.status == MEMLANE_SERVER_ERROR) {
			give_up(request, &reply.answer);
			return;
		}
		bool is_meta = reply.type == REPLY_META_VALUE || reply.type == REPLY_META_MISS;
		if (request->as_meta ? is_meta : reply.type == REPLY_VALUE) {
			struct command *command = find_command(request, reply.answer.key);
			// Before 1.6.18, memcached does not say which key it has missed.
			if (command != NULL)
				answer_command(request, command, &reply.answer);
			else if (!request->expects_split || reply.answer.key.length == 0)
				udp_request_move_to_tcp(request, FAULT_MALFORMED);
		}
		while (reply.type == REPLY_END && !request->as_meta &&
		       !TAILQ_EMPTY(&request->commands))
			answer_command(request, TAILQ_FIRST(&request->commands),
				       &(struct answer){.status = MEMLANE_MISS});
	}
}

// Handles a complete message, which is either the whole reply or one part of a split reply.
static void read_message(struct udp_request *request, struct span message) {
	bool whole = message.length > strlen("MN\r\n") && span_starts_with(message, SPAN("MN\r\n"));
	if (whole || request->key_count == 1) {
		request->server->splits_replies &= !whole;
		read_replies(request, message);
		// Nothing more will come for any key that the reply has left open.
		udp_request_move_to_tcp(request, FAULT_MALFORMED);
	} else if (span_starts_with(message, SPAN("SERVER_ERROR"))) {
		udp_request_move_to_tcp(request, FAULT_MALFORMED);
	} else if (request->expects_split) {
		read_replies(request, message);
	} else {
		ask_again(request);
	}
}

// False if the datagram cannot be of the same message as the earlier ones.
static bool store_datagram(struct udp_request *request, struct datagram_header header,
			   struct span body) {
	bool is_last = header.sequence == header.total - 1;
	if (header.total != request->total || header.sequence >= header.total ||
	    body.length > DATAGRAM_BODY_BYTES || (!is_last && body.length < DATAGRAM_BODY_BYTES))
		return false;
	char *present =
		&request->message[(size_t)request->total * DATAGRAM_BODY_BYTES + header.sequence];
	if (!*present) {
		memcpy(request->message + (size_t)header.sequence * DATAGRAM_BODY_BYTES, body.data,
		       body.length);
		request->message_bytes += body.length;
		request->received++;
	}
	*present = true;
	return true;
}

// False if the message is over udp-reply-limit, or memory is short.
static bool allocate_message(struct udp_request *request, uint16_t total) {
	size_t bytes = (size_t)total * DATAGRAM_BODY_BYTES;
	if (bytes - DATAGRAM_BODY_BYTES < request->server->transport->settings.udp_reply_bytes)
		request->message = malloc(bytes + total);
	if (request->message == NULL)
		return false;
	memset(request->message + bytes, false, total);
	request->total = total;
	return true;
}

static void reassemble(struct udp_request *request, struct datagram_header header,
		       struct span body) {
	if ((request->message == NULL && !allocate_message(request, header.total)) ||
	    !store_datagram(request, header, body))
		udp_request_move_to_tcp(request, FAULT_MALFORMED);
	else if (request->received == request->total)
		read_message(request, (struct span){request->message, request->message_bytes});
}

void udp_request_accept(struct udp_request *request, struct datagram_header header,
			struct span body) {
	request->heard = true;
	if (header.total == 1)
		read_message(request, body);
	else if (request->key_count > 1 && (request->expects_split || header.total == 0))
		ask_again(request);
	else if (header.total > 1)
		reassemble(request, header, body);
}
