// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/greeting.h"

#include <stdio.h>

// More than any server's answer to `version`.
#define ANSWER_LIMIT_BYTES 512

bool greeting_begin(struct server *server) {
	const struct credentials *credentials = &server->transport->credentials;
	struct tcp_stream *stream = &server->stream;
	bool has_tls = credentials->tls_context != NULL;
	if (has_tls || credentials->login[0] != '\0')
		stream->greeting = GREETING_CONNECTING;
	if (has_tls)
		stream->tls = credentials_connect(credentials, stream->socket,
						  server->endpoint->name.host);
	return !has_tls || stream->tls != NULL;
}

const char *tcp_stream_explain_errno(struct tcp_stream *stream) {
	if (stream->tls == NULL || errno != EPROTO)
		return strerror(errno);
	snprintf(stream->tls_fault, sizeof(stream->tls_fault), "TLS failed: %s",
		 tls_fault(stream->tls));
	return stream->tls_fault;
}

// The socket's buffer is empty, so it takes a request as short as these whole.
static const char *ask(struct tcp_stream *stream, const char *request, enum greeting_state next) {
	size_t length = strlen(request);
	stream->greeting = next;
	errno = ENOBUFS;
	return tls_or_plain_send(stream->tls, stream->socket, request, length) == (ssize_t)length
		       ? NULL
		       : tcp_stream_explain_errno(stream);
}

static const char *finish_connecting(struct tcp_stream *stream, const char *login) {
	if (stream->tls != NULL && tls_handshake(stream->tls) < 0)
		return errno == EAGAIN       ? NULL
		       : errno == ECONNRESET ? "it closed the connection in the TLS handshake"
					     : tcp_stream_explain_errno(stream);
	if (login[0] != '\0')
		return ask(stream, LOGIN_PROBE, GREETING_PROBING);
	stream->greeting = GREETING_DONE;
	return NULL;
}

static const char *take_answer(struct tcp_stream *stream, struct span line, const char *login) {
	if (stream->greeting == GREETING_PROBING && span_equal(line, SPAN(LOGIN_DEMAND)))
		return ask(stream, login, GREETING_LOGGING_IN);
	if (stream->greeting == GREETING_LOGGING_IN && !span_equal(line, SPAN(LOGIN_SUCCESS)))
		return "it refused the password";
	if (span_starts_with(line, SPAN("ERROR Too many")))
		return "it has too many connections";
	stream->greeting = GREETING_DONE;
	return NULL;
}

const char *greeting_advance(struct server *server) {
	const char *login = server->transport->credentials.login;
	struct tcp_stream *stream = &server->stream;
	if (stream->greeting == GREETING_CONNECTING)
		return finish_connecting(stream, login);
	char *space = byte_queue_reserve(&stream->input, ANSWER_LIMIT_BYTES);
	if (space == NULL)
		return strerror(ENOMEM);
	ssize_t count =
		tls_or_plain_receive(stream->tls, stream->socket, space, ANSWER_LIMIT_BYTES);
	if (count <= 0)
		return count == 0        ? FAULT_CLOSED
		       : errno == EAGAIN ? NULL
					 : tcp_stream_explain_errno(stream);
	stream->input.bytes.length += (size_t)count;
	struct span rest = byte_queue_span(&stream->input), line;
	enum reply_progress progress = reply_parse_line(&rest, ANSWER_LIMIT_BYTES, &line);
	if (progress == REPLY_INCOMPLETE)
		return NULL;
	if (progress == REPLY_MALFORMED || rest.length > 0)
		return FAULT_MALFORMED;
	byte_queue_consume(&stream->input, byte_queue_length(&stream->input));
	return take_answer(stream, line, login);
}
