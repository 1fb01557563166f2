// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/remote.h"

#include "common/store/bounds.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

// A long reply over UDP arrives all at once. The kernel trims this to net.core.rmem_max.
#define DATAGRAM_QUEUE_BYTES (8 * MEBIBYTE)
#define READ_BYTES (64 * KIBIBYTE)
#define LINE_LIMIT_BYTES (64 * KIBIBYTE)
// Of an unexpected line, in a message.
#define PASSWORD_CURE "; give it a password with --auth-file"
#define SHOWN_BYTES 120

// Returns the socket, or a negative errno.
static int connect_to(const union socket_address *address, int type) {
	int handle = socket(address->any.sa_family, type | SOCK_CLOEXEC, 0);
	if (handle < 0)
		return -errno;
	struct timeval timeout = {.tv_sec = REMOTE_TIMEOUT_S};
	setsockopt(handle, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	setsockopt(handle, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (type == SOCK_STREAM)
		setsockopt(handle, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	else
		setsockopt(handle, SOL_SOCKET, SO_RCVBUF, &(int){DATAGRAM_QUEUE_BYTES},
			   sizeof(int));
	if (connect(handle, &address->any, socket_address_bytes(address)) == 0)
		return handle;
	int code = errno;
	close(handle);
	return -code;
}

// A name may have several addresses, of which the server listens on one.
static int connect_to_any(const union socket_address *addresses, int count, int type) {
	int handle = -EHOSTUNREACH;
	for (int i = 0; i < count && handle < 0; i++)
		handle = connect_to(&addresses[i], type);
	return handle;
}

int remote_parse_server(const char *server, struct host_port *name, struct error *error) {
	if (!host_port_parse(name, span_of(server), MEMCACHED_PORT))
		return error_set(error, -EINVAL,
				 "a server is HOST:PORT or [ADDRESS]:PORT, not '%s'", server);
	return 0;
}

// Returns the number of addresses, or a negative errno.
static int resolve(const char *server, union socket_address addresses[HOST_ADDRESS_LIMIT],
		   struct error *error) {
	struct host_port name;
	int status = remote_parse_server(server, &name, error);
	return status < 0 ? status : host_port_resolve_all(&name, addresses, error);
}

int remote_check_key(const char *key, struct error *error) {
	if (key[0] == '\0' || strlen(key) > KEY_LIMIT_BYTES || strpbrk(key, " \r\n") != NULL)
		return error_set(error, -EINVAL,
				 "a key is 1 to %d bytes with no space or line end, not '%.60s'",
				 KEY_LIMIT_BYTES, key);
	return 0;
}

const char *remote_cure(int type) {
	return type == SOCK_DGRAM ? "check that it has UDP on (-U) and allows this host"
				  : "check the address, and that the server is running";
}

int remote_failed(const char *server, int type, int code, struct error *error) {
	const char *protocol = type == SOCK_DGRAM ? "UDP" : "TCP";
	if (code == EAGAIN || code == EINPROGRESS)
		return error_set(error, -ETIMEDOUT, "no answer from %s over %s in %d s; %s", server,
				 protocol, REMOTE_TIMEOUT_S, remote_cure(type));
	return error_set(error, -code, "cannot reach %s over %s: %s; %s", server, protocol,
			 strerror(code), remote_cure(type));
}

int remote_open_socket(const char *server, int type, struct error *error) {
	union socket_address addresses[HOST_ADDRESS_LIMIT];
	int count = resolve(server, addresses, error);
	if (count < 0)
		return count;
	int handle = connect_to_any(addresses, count, type);
	return handle >= 0 ? handle : remote_failed(server, type, -handle, error);
}

int remote_find_address(const char *server, int type, union socket_address *address,
			struct error *error) {
	union socket_address addresses[HOST_ADDRESS_LIMIT];
	int count = resolve(server, addresses, error);
	if (count < 0)
		return count;
	// With one address there is nothing to choose, and a UDP socket connects without sending.
	int handle = connect_to_any(addresses, count, count > 1 ? type : SOCK_DGRAM);
	if (handle < 0)
		return remote_failed(server, type, -handle, error);
	// The kernel has also turned 0.0.0.0 into the address from which replies will come.
	getpeername(handle, &address->any, &(socklen_t){sizeof(*address)});
	close(handle);
	return 0;
}

int remote_open(struct remote *remote, const char *server, enum remote_transport transport,
		struct error *error) {
	*remote = (struct remote){server, .input = byte_queue_growing(SIZE_MAX)};
	remote->socket = remote_open_socket(
		server, transport == REMOTE_UDP ? SOCK_DGRAM : SOCK_STREAM, error);
	return MIN(remote->socket, 0);
}

// Explains the errno of a failed send or receive.
static int explain_failure(const struct remote *remote, struct error *error) {
	if (remote->tls == NULL || errno != EPROTO)
		return remote_failed(remote->server, SOCK_STREAM, errno, error);
	return error_set(error, -EPROTO,
			 "TLS with %s failed: %s; check the tls options, and that it has -Z",
			 remote->server, tls_fault(remote->tls));
}

static int start_tls(struct remote *remote, const struct credentials *credentials,
		     struct error *error) {
	struct host_port name;
	int status = remote_parse_server(remote->server, &name, error);
	if (status < 0)
		return status;
	remote->tls = credentials_connect(credentials, remote->socket, name.host);
	if (remote->tls == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	if (tls_handshake(remote->tls) == 0)
		return 0;
	if (errno == EPROTO)
		return explain_failure(remote, error);
	return error_set(error, -EPROTO,
			 "%s did not finish the TLS handshake; check that it has -Z",
			 remote->server);
}

// An error line is an answer like any other here.
static int ask(struct remote *remote, const char *request, struct span *line, struct error *error) {
	int status = remote_send(remote, span_of(request), error);
	if (status == 0)
		status = remote_read_line(remote, line, error);
	return status == -EREMOTEIO ? 0 : status;
}

static int log_in(struct remote *remote, const char *login, struct error *error) {
	struct span line = SPAN("");
	int status = ask(remote, LOGIN_PROBE, &line, error);
	if (status < 0 || !span_equal(line, SPAN(LOGIN_DEMAND)))
		return status;
	status = ask(remote, login, &line, error);
	if (status < 0 || span_equal(line, SPAN(LOGIN_SUCCESS)))
		return status;
	return error_set(error, -EACCES, "%s refused the password; check the auth-file",
			 remote->server);
}

int remote_open_as(struct remote *remote, const char *server,
		   const struct credential_settings *settings, struct error *error) {
	struct credentials credentials;
	*remote = (struct remote){.socket = -1};
	int status = credentials_open(&credentials, settings, error);
	if (status == 0)
		status = remote_open(remote, server, REMOTE_TCP, error);
	if (status == 0 && credentials.tls_context != NULL)
		status = start_tls(remote, &credentials, error);
	if (status == 0 && credentials.login[0] != '\0')
		status = log_in(remote, credentials.login, error);
	credentials_close(&credentials);
	if (status < 0)
		remote_close(remote);
	return status;
}

ssize_t remote_send_some(struct remote *remote, const void *bytes, size_t length) {
	return tls_or_plain_send(remote->tls, remote->socket, bytes, length);
}

ssize_t remote_receive_some(struct remote *remote, void *target, size_t capacity) {
	return tls_or_plain_receive(remote->tls, remote->socket, target, capacity);
}

bool remote_has_input(const struct remote *remote) {
	return remote->tls != NULL && tls_has_input(remote->tls);
}

void remote_close(struct remote *remote) {
	tls_free(remote->tls);
	remote->tls = NULL;
	if (remote->socket >= 0)
		close(remote->socket);
	remote->socket = -1;
	byte_queue_free(&remote->input);
}

int remote_send(struct remote *remote, struct span request, struct error *error) {
	while (request.length > 0) {
		ssize_t sent = remote_send_some(remote, request.data, request.length);
		if (sent < 0 && errno != EINTR)
			return explain_failure(remote, error);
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

int remote_refuse_line(const struct remote *remote, struct span line, struct error *error) {
	line.length = MIN(line.length, SHOWN_BYTES);
	return error_set(error, -EPROTO, "unexpected reply from %s: '%.*s'", remote->server,
			 SPAN_FORMAT(line));
}

int remote_receive(struct remote *remote, struct error *error) {
	char *space = byte_queue_reserve(&remote->input, READ_BYTES);
	if (space == NULL)
		return error_set(error, -ENOMEM, "no memory for the reply from %s", remote->server);
	ssize_t length = remote_receive_some(remote, space, READ_BYTES);
	// A server that closes with a part of the request unread resets the connection.
	if (length < 0 && errno != ECONNRESET)
		return errno == EINTR ? 0 : explain_failure(remote, error);
	if (length <= 0)
		return error_set(error, -ECONNRESET, "%s closed the connection; see its log%s",
				 remote->server,
				 remote->tls == NULL ? ", and whether it needs TLS" : "");
	remote->input.bytes.length += (size_t)length;
	return 0;
}

// Receives until `parse` has all that it needs, and takes that off the input.
static int read_with(enum reply_progress (*parse)(struct span *input, struct parsed_reply *reply),
		     struct remote *remote, struct parsed_reply *reply, struct error *error) {
	struct span rest = byte_queue_span(&remote->input);
	enum reply_progress progress;
	while ((progress = parse(&rest, reply)) == REPLY_INCOMPLETE) {
		int status = remote_receive(remote, error);
		if (status < 0)
			return status;
		rest = byte_queue_span(&remote->input);
	}
	if (progress == REPLY_MALFORMED)
		return remote_refuse_line(remote, reply->line.length > 0 ? reply->line : rest,
					  error);
	byte_queue_consume(&remote->input, byte_queue_length(&remote->input) - rest.length);
	if (reply_line_is_error(reply->line))
		return error_set(error, -EREMOTEIO, "%s answered: %.*s%s", remote->server,
				 SPAN_FORMAT(reply->line),
				 reply_wants_login(reply->line) ? PASSWORD_CURE : "");
	return 0;
}

bool remote_wants_password(const struct error *error) {
	return strstr(error->text, PASSWORD_CURE) != NULL;
}

int remote_read_reply(struct remote *remote, struct parsed_reply *reply, struct error *error) {
	return read_with(reply_parse_single, remote, reply, error);
}

static enum reply_progress parse_any_line(struct span *input, struct parsed_reply *reply) {
	return reply_parse_line(input, LINE_LIMIT_BYTES, &reply->line);
}

int remote_read_line(struct remote *remote, struct span *line, struct error *error) {
	struct parsed_reply reply = {.line = SPAN("")};
	int status = read_with(parse_any_line, remote, &reply, error);
	*line = reply.line;
	return status;
}

int remote_read_value(struct remote *remote, struct span key, struct span *value,
		      struct error *error) {
	struct parsed_reply reply;
	int status = remote_read_reply(remote, &reply, error);
	if (status < 0 || reply.type == REPLY_END)
		return status;
	if (reply.type != REPLY_VALUE || !span_equal(reply.key, key))
		return remote_refuse_line(remote, reply.line, error);
	*value = reply.data;
	return 1;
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
