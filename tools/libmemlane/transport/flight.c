// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/flight.h"

#include <stdlib.h>

// The most that follows a key: " v f k t V" and the line's end.
#define KEY_OVERHEAD_BYTES (sizeof("mg  v f k t V\r\n") - 1)

static bool wants_meta(const struct command *command) {
	return command->details || command->as_meta;
}

static void flight_gather(struct flight *flight, size_t key_limit, size_t room) {
	struct server *server = flight->server;
	size_t key_bytes = 0;
	for (struct command *next;
	     flight->key_count < key_limit && (next = TAILQ_FIRST(&server->gets)) != NULL;) {
		bool as_meta = flight->as_meta || wants_meta(next);
		size_t overhead = as_meta ? KEY_OVERHEAD_BYTES : 1;
		key_bytes += next->key.length;
		if (flight->key_count > 0 &&
		    (next->alone || key_bytes + (flight->key_count + 1) * overhead > room))
			return;
		TAILQ_REMOVE(&server->gets, next, link);
		TAILQ_INSERT_TAIL(&flight->commands, next, link);
		server->get_count--;
		flight->key_count++;
		flight->as_meta = as_meta;
		if (next->alone)
			return;
	}
}

void flight_compose(struct flight *flight, size_t key_limit, struct buffer *request) {
	struct server *server = flight->server;
	const struct dialect *dialect = server->stream.dialect;
	TAILQ_INIT(&flight->commands);
	flight->as_meta = flight->expects_split = server->splits_replies;
	flight_gather(flight, key_limit, request->capacity - strlen("mn\r\nget\r\n"));
	if (flight->key_count > 1)
		buffer_append(request, SPAN("mn\r\n"));
	if (!flight->as_meta)
		buffer_append(request, SPAN("get"));
	const struct command *command;
	TAILQ_FOREACH(command, &flight->commands, link) {
		if (flight->as_meta) {
			wire_write_meta_get(request, command, dialect == NULL || dialect->versions);
		} else {
			buffer_append(request, SPAN(" "));
			buffer_append(request, command->key);
		}
	}
	if (!flight->as_meta)
		buffer_append(request, SPAN("\r\n"));
}

void flight_turn_to_tcp(struct flight *flight) {
	for (struct command *command; (command = command_pop(&flight->commands)) != NULL;) {
		flight->server->transport->counters.udp_keys_to_tcp++;
		stream_submit(flight->server, command);
	}
}

// The server splits its replies in a way that this request did not allow for.
static void flight_ask_again(struct flight *flight) {
	flight->server->splits_replies = true;
	for (struct command *command; (command = command_pop(&flight->commands)) != NULL;) {
		command->alone = flight->expects_split;
		command->as_meta = true;
		datagrams_submit(flight->server, command);
	}
}

static void flight_answer(struct flight *flight, struct command *command,
			  const struct answer *answer) {
	TAILQ_REMOVE(&flight->commands, command, link);
	// To a plain get, the stand-in of a meta lease looks like an empty value.
	if (!flight->as_meta && answer->status == MEMLANE_OK && answer->value.length == 0) {
		command->as_meta = true;
		datagrams_submit(flight->server, command);
	} else {
		command->done(command, answer);
	}
}

static struct command *flight_find(const struct flight *flight, struct span key) {
	struct command *command;
	TAILQ_FOREACH(command, &flight->commands, link)
	if (span_equal(command->key, key))
		break;
	return command;
}

// A get passes over its misses in silence, so those are known only at its END.
static void flight_read_replies(struct flight *flight, struct span message) {
	static const struct answer miss = {.status = MEMLANE_MISS};
	for (struct reply reply; message.length > 0;) {
		if (reply_read(&message, &reply) != REPLY_READ ||
		    reply.answer.status == MEMLANE_SERVER_ERROR) {
			flight_turn_to_tcp(flight);
			return;
		}
		if (reply.word == (flight->as_meta ? REPLY_META : REPLY_VALUE)) {
			struct command *command = flight_find(flight, reply.answer.key);
			// Before 1.6.18, memcached does not say which key it has missed.
			if (command != NULL)
				flight_answer(flight, command, &reply.answer);
			else if (!flight->expects_split || reply.answer.key.length == 0)
				flight_turn_to_tcp(flight);
		}
		while (reply.word == REPLY_END && !flight->as_meta &&
		       !TAILQ_EMPTY(&flight->commands))
			flight_answer(flight, TAILQ_FIRST(&flight->commands), &miss);
	}
}

static void flight_read_message(struct flight *flight, struct span message) {
	bool whole = message.length > strlen("MN\r\n") && span_starts_with(message, SPAN("MN\r\n"));
	if (whole || flight->key_count == 1) {
		flight->server->splits_replies &= !whole;
		flight_read_replies(flight, message);
		flight_turn_to_tcp(flight);
	} else if (span_starts_with(message, SPAN("SERVER_ERROR"))) {
		flight_turn_to_tcp(flight);
	} else if (flight->expects_split) {
		flight_read_replies(flight, message);
	} else {
		flight_ask_again(flight);
	}
}

// False if the piece cannot be of the same message as the others.
static bool flight_keep_piece(struct flight *flight, struct datagram_header header,
			      struct span body) {
	bool is_last = header.sequence == header.total - 1;
	if (header.total != flight->total || header.sequence >= header.total ||
	    body.length > DATAGRAM_BODY_BYTES || (!is_last && body.length < DATAGRAM_BODY_BYTES))
		return false;
	char *present =
		&flight->pieces[(size_t)flight->total * DATAGRAM_BODY_BYTES + header.sequence];
	if (!*present) {
		memcpy(flight->pieces + (size_t)header.sequence * DATAGRAM_BODY_BYTES, body.data,
		       body.length);
		flight->message_bytes += body.length;
		flight->received++;
	}
	*present = true;
	return true;
}

static bool flight_make_room(struct flight *flight, uint16_t total) {
	size_t bytes = (size_t)total * DATAGRAM_BODY_BYTES;
	if (bytes - DATAGRAM_BODY_BYTES < flight->server->transport->settings.udp_reply_bytes)
		flight->pieces = malloc(bytes + total);
	if (flight->pieces == NULL)
		return false;
	memset(flight->pieces + bytes, false, total);
	flight->total = total;
	return true;
}

static void flight_accept_piece(struct flight *flight, struct datagram_header header,
				struct span body) {
	if ((flight->pieces == NULL && !flight_make_room(flight, header.total)) ||
	    !flight_keep_piece(flight, header, body))
		flight_turn_to_tcp(flight);
	else if (flight->received == flight->total)
		flight_read_message(flight, (struct span){flight->pieces, flight->message_bytes});
}

void flight_accept(struct flight *flight, struct datagram_header header, struct span body) {
	flight->heard = true;
	if (header.total == 1)
		flight_read_message(flight, body);
	else if (flight->key_count > 1 && (flight->expects_split || header.total == 0))
		flight_ask_again(flight);
	else if (header.total > 1)
		flight_accept_piece(flight, header, body);
}
