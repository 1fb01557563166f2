// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/sockets.h"
#include "common/net/connection.h"
#include "common/store/bounds.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_BYTES (256 * KIBIBYTE)

struct tcp_transport {
	struct transport transport;
	const char *server;
	int socket;
	uint64_t replies; // they come in the order of their requests
	struct buffer input, output;
};

static int explain(const struct tcp_transport *tcp, struct error *error) {
	if (errno == EAGAIN || errno == EINTR)
		return 0;
	return connection_failed(tcp->server, SOCK_STREAM, errno, error);
}

static void keep_only(struct buffer *buffer, struct span rest) {
	if (rest.data != buffer->data)
		memmove(buffer->data, rest.data, rest.length);
	buffer_truncate(buffer, rest.length);
}

static void take_replies(struct tcp_transport *tcp, struct load *load) {
	struct span text = buffer_span(&tcp->input);
	while (tcp->replies < load->tally.sent && !load->out_of_step) {
		struct request *request = &load->requests[(uint16_t)tcp->replies];
		enum verdict verdict = load_check(load, request, &text);
		if (verdict == REPLY_UNFINISHED)
			break;
		load_settle(load, request, verdict, text);
		load->out_of_step = verdict != REPLY_RIGHT && verdict != REPLY_REFUSED;
		tcp->replies++;
	}
	keep_only(&tcp->input, text);
}

static int tcp_receive(struct transport *transport, struct load *load, struct error *error) {
	struct tcp_transport *tcp = (struct tcp_transport *)transport;
	if (!buffer_grow(&tcp->input, READ_BYTES))
		return error_set(error, -ENOMEM, "no memory for the replies from %s", tcp->server);
	ssize_t length =
		recv(tcp->socket, tcp->input.data + tcp->input.length, READ_BYTES, MSG_DONTWAIT);
	if (length == 0)
		return connection_failed(tcp->server, SOCK_STREAM, ECONNRESET, error);
	if (length < 0)
		return explain(tcp, error);
	load_read_clock(load);
	tcp->input.length += (size_t)length;
	take_replies(tcp, load);
	return (int)length;
}

static int tcp_send(struct transport *transport, struct load *load, unsigned count,
		    struct error *error) {
	struct tcp_transport *tcp = (struct tcp_transport *)transport;
	// A reply that came after its timeout would be taken for the next request's.
	if (load->tally.lost > 0)
		return connection_failed(tcp->server, SOCK_STREAM, EAGAIN, error);
	// A stream loses nothing, so an open loop holds back before it would reuse an id.
	if (tcp->output.length == 0 && load->waiting <= LOAD_REQUEST_LIMIT - 2 * LOAD_BURST)
		while (count-- > 0)
			load_append_get(load, load_issue(load, 1), &tcp->output);
	if (tcp->output.overflowed)
		return error_set(error, -ENOMEM, "no memory for the requests");
	if (tcp->output.length == 0)
		return 0;
	ssize_t sent = send(tcp->socket, tcp->output.data, tcp->output.length,
			    MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent < 0)
		return explain(tcp, error);
	keep_only(&tcp->output, span_skip(buffer_span(&tcp->output), (size_t)sent));
	return 0;
}

static void tcp_start(struct transport *transport, UNUSED const struct load *load) {
	((struct tcp_transport *)transport)->replies = 0;
}

static void tcp_wait(struct transport *transport, uint64_t timeout_ns) {
	const struct tcp_transport *tcp = (struct tcp_transport *)transport;
	socket_wait(tcp->socket, tcp->output.length > 0 ? POLLIN | POLLOUT : POLLIN, timeout_ns);
}

static void tcp_close(struct transport *transport) {
	struct tcp_transport *tcp = (struct tcp_transport *)transport;
	close(tcp->socket);
	buffer_free(&tcp->input);
	buffer_free(&tcp->output);
	free(tcp);
}

int tcp_transport_open(const char *server, struct transport **transport, struct error *error) {
	int socket = connection_open(server, SOCK_STREAM, error);
	if (socket < 0)
		return socket;
	struct tcp_transport *tcp = malloc(sizeof(*tcp));
	if (tcp == NULL) {
		close(socket);
		return error_set(error, -ENOMEM, "no memory for the connection");
	}
	*tcp = (struct tcp_transport){
		.transport = {tcp_start, NULL, tcp_receive, tcp_send, tcp_wait, tcp_close},
		.server = server,
		.socket = socket,
		.input = buffer_growing(2 * VALUE_LIMIT_BYTES),
		.output = buffer_growing(SIZE_MAX),
	};
	*transport = &tcp->transport;
	return 0;
}
