// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/remote.h"

#include "common/net/connection.h"
#include "common/net/datagram.h"
#include "common/store/bounds.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_BYTES (64 * KIBIBYTE)
#define LINE_LIMIT_BYTES (64 * KIBIBYTE)
// The largest item that a memcached can be set to hold.
#define DATA_LIMIT_BYTES GIBIBYTE
#define SHOWN_BYTES 120

static int socket_type(const struct remote *remote) {
	return remote->transport == REMOTE_UDP ? SOCK_DGRAM : SOCK_STREAM;
}

static int fail(const struct remote *remote, int code, struct error *error) {
	return connection_failed(remote->server, socket_type(remote), code, error);
}

int remote_open(struct remote *remote, const char *server, enum remote_transport transport,
		struct error *error) {
	*remote = (struct remote){
		.server = server,
		.transport = transport,
		.input = buffer_growing(2 * DATA_LIMIT_BYTES),
	};
	remote->socket = connection_open(server, socket_type(remote), error);
	return MIN(remote->socket, 0);
}

void remote_close(struct remote *remote) {
	if (remote->socket >= 0)
		close(remote->socket);
	remote->socket = -1;
	buffer_free(&remote->input);
}

static int send_datagram(struct remote *remote, struct span request, struct error *error) {
	char frame[DATAGRAM_HEADER_BYTES];
	datagram_header_write(frame, (struct datagram_header){++remote->request_id, .total = 1});
	struct iovec parts[] = {{frame, sizeof(frame)}, {(char *)request.data, request.length}};
	remote->next_sequence = 0;
	if (sendmsg(remote->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0) < 0)
		return fail(remote, errno, error);
	return 0;
}

int remote_send(struct remote *remote, struct span request, struct error *error) {
	if (remote->transport == REMOTE_UDP)
		return send_datagram(remote, request, error);
	while (request.length > 0) {
		ssize_t sent = send(remote->socket, request.data, request.length, MSG_NOSIGNAL);
		if (sent < 0 && errno != EINTR)
			return fail(remote, errno, error);
		request = span_skip(request, (size_t)MAX(sent, 0));
	}
	return 0;
}

int remote_flush(struct remote *remote, struct buffer *request, struct error *error) {
	if (request->overflowed)
		return error_set(error, -ENOMEM, "no memory for the request");
	int status = remote_send(remote, buffer_span(request), error);
	buffer_truncate(request, 0);
	return status;
}

static int receive_datagram(struct remote *remote, struct error *error) {
	char frame[DATAGRAM_HEADER_BYTES];
	struct iovec parts[] = {{frame, sizeof(frame)},
				{remote->input.data + remote->input.length, READ_BYTES}};
	ssize_t length =
		recvmsg(remote->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
	if (length < 0)
		return errno == EINTR ? 0 : fail(remote, errno, error);
	if (length < (ssize_t)sizeof(frame) ||
	    datagram_header_read(frame).request_id != remote->request_id)
		return 0;
	if (datagram_header_read(frame).sequence != remote->next_sequence++)
		return error_set(error, -EPROTO,
				 "part of the reply from %s was lost or out of order; use TCP",
				 remote->server);
	remote->input.length += (size_t)length - sizeof(frame);
	return 0;
}

static int receive_stream(struct remote *remote, struct error *error) {
	ssize_t length =
		read(remote->socket, remote->input.data + remote->input.length, READ_BYTES);
	if (length < 0)
		return errno == EINTR ? 0 : fail(remote, errno, error);
	if (length == 0)
		return error_set(error, -ECONNRESET, "%s closed the connection; see its log",
				 remote->server);
	remote->input.length += (size_t)length;
	return 0;
}

static struct span unread(const struct remote *remote) {
	return span_skip(buffer_span(&remote->input), remote->consumed);
}

static int receive(struct remote *remote, struct error *error) {
	if (remote->consumed > 0) {
		struct span rest = unread(remote);
		memmove(remote->input.data, rest.data, rest.length);
		buffer_truncate(&remote->input, rest.length);
		remote->consumed = 0;
	}
	if (!buffer_grow(&remote->input, READ_BYTES))
		return error_set(error, -ENOMEM, "no memory for the reply from %s", remote->server);
	return remote->transport == REMOTE_UDP ? receive_datagram(remote, error)
					       : receive_stream(remote, error);
}

static int await_bytes(struct remote *remote, size_t count, struct error *error) {
	int status = 0;
	while (status == 0 && remote->input.length - remote->consumed < count)
		status = receive(remote, error);
	return status;
}

int remote_refuse_line(const struct remote *remote, struct span line, struct error *error) {
	line.length = MIN(line.length, SHOWN_BYTES);
	return error_set(error, -EPROTO, "unexpected reply from %s: '%.*s'", remote->server,
			 SPAN_FORMAT(line));
}

static bool is_error(struct span line) {
	struct span word = span_take_word(&line);
	return span_equal(word, SPAN("ERROR")) || span_equal(word, SPAN("CLIENT_ERROR")) ||
	       span_equal(word, SPAN("SERVER_ERROR")) || span_equal(word, SPAN("END_PARTIAL"));
}

int remote_read_line(struct remote *remote, struct span *line, struct error *error) {
	const char *end = NULL;
	for (*line = SPAN(""); end == NULL; end = memmem(line->data, line->length, "\r\n", 2)) {
		if (line->length > LINE_LIMIT_BYTES)
			return remote_refuse_line(remote, *line, error);
		int status = await_bytes(remote, line->length + 1, error);
		if (status < 0)
			return status;
		*line = unread(remote);
	}
	line->length = (size_t)(end - line->data);
	remote->consumed += line->length + 2;
	if (is_error(*line))
		return error_set(error, -EREMOTEIO, "%s answered: %.*s", remote->server,
				 SPAN_FORMAT(*line));
	return 0;
}

static enum reply_progress parse_through_end(struct span *input, struct parsed_reply *reply) {
	enum reply_progress progress = reply_parse(input, reply);
	if (progress != REPLY_COMPLETE || reply->type > REPLY_LVALUE)
		return progress;
	struct parsed_reply end;
	progress = reply_parse(input, &end);
	return progress == REPLY_COMPLETE && end.type != REPLY_END ? REPLY_MALFORMED : progress;
}

int remote_read_reply(struct remote *remote, struct parsed_reply *reply, struct error *error) {
	for (size_t count = 1;; count = unread(remote).length + 1) {
		int status = await_bytes(remote, count, error);
		if (status < 0)
			return status;
		struct span rest = unread(remote);
		enum reply_progress progress = parse_through_end(&rest, reply);
		if (progress == REPLY_MALFORMED)
			return remote_refuse_line(remote, reply->line, error);
		if (progress == REPLY_COMPLETE) {
			remote->consumed = remote->input.length - rest.length;
			break;
		}
	}
	if (reply_line_is_error(reply->line))
		return error_set(error, -EREMOTEIO, "%s answered: %.*s", remote->server,
				 SPAN_FORMAT(reply->line));
	return 0;
}

// Reads `length` bytes, which `trailer` must follow.
static int read_block(struct remote *remote, uint64_t length, struct span trailer,
		      struct span *data, struct error *error) {
	if (length > DATA_LIMIT_BYTES)
		return error_set(error, -EPROTO, "%s announced a value of over 1 GB",
				 remote->server);
	int status = await_bytes(remote, length + trailer.length, error);
	if (status < 0)
		return status;
	struct span rest = span_skip(unread(remote), length);
	if (!span_starts_with(rest, trailer))
		return remote_refuse_line(remote, rest, error);
	*data = (struct span){unread(remote).data, length};
	remote->consumed += length + trailer.length;
	return 0;
}

int remote_read_data(struct remote *remote, uint64_t length, struct span *data,
		     struct error *error) {
	return read_block(remote, length, SPAN("\r\n"), data, error);
}

int remote_read_last_data(struct remote *remote, uint64_t length, struct span *data,
			  struct error *error) {
	return read_block(remote, length, SPAN("\r\nEND\r\n"), data, error);
}

int remote_read_value(struct remote *remote, struct span key, struct span *value,
		      struct error *error) {
	struct span line;
	int status = remote_read_line(remote, &line, error);
	if (status < 0 || span_equal(line, SPAN("END")))
		return status;
	struct span rest = line;
	uint64_t flags, length;
	if (!span_equal(span_take_word(&rest), SPAN("VALUE")) ||
	    !span_equal(span_take_word(&rest), key) ||
	    !span_to_unsigned(span_take_word(&rest), &flags) ||
	    !span_to_unsigned(span_take_word(&rest), &length))
		return remote_refuse_line(remote, line, error);
	status = remote_read_last_data(remote, length, value, error);
	return status < 0 ? status : 1;
}

int remote_read_stat(struct remote *remote, struct span *name, struct span *value,
		     struct error *error) {
	struct span line;
	int status = remote_read_line(remote, &line, error);
	if (status < 0 || span_equal(line, SPAN("END")))
		return status;
	*value = line;
	if (!span_equal(span_take_word(value), SPAN("STAT")))
		return remote_refuse_line(remote, line, error);
	*name = span_take_word(value);
	*value = span_skip(*value, MIN(value->length, 1));
	return 1;
}

int remote_delete(struct remote *remote, const char *key, struct error *error) {
	char storage[2 * KEY_LIMIT_BYTES];
	struct buffer request = buffer_fixed(storage, sizeof(storage));
	buffer_append_format(&request, "delete %s\r\n", key);
	struct span line;
	int status = remote_flush(remote, &request, error);
	if (status == 0)
		status = remote_read_line(remote, &line, error);
	if (status != 0 || span_equal(line, SPAN("NOT_FOUND")))
		return status;
	return span_equal(line, SPAN("DELETED")) ? 1 : remote_refuse_line(remote, line, error);
}
