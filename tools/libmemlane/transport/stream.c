// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The TCP connection to one server or router. It starts with `version`, whose answer tells what
// the peer understands, and then carries commands without waiting for earlier answers.
//
// Ahead of `version`, a server is told if we replay the deletes that it misses. memlane then keeps
// its cache through a crash, where another client would make it start empty. That line comes first
// because memlane also judges by it the connections that were made while it was away.

#include "libmemlane/transport/parts.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#define DECLARATION "mn replays-deletes\r\n"
#define FAULT_CLOSED "it closed the connection"
#define FAULT_NO_NOOP "it refuses `mn`"
#define READ_BYTES (16 * KIBIBYTE)
// Commands are encoded this far ahead of the socket. A larger buffer is given back once it is idle.
#define BUFFER_BYTES (256 * KIBIBYTE)

void stream_init(struct stream *stream) {
	stream->socket = -1;
	stream->input = stream->output = buffer_growing(SIZE_MAX);
	TAILQ_INIT(&stream->unsent);
	TAILQ_INIT(&stream->sent);
}

void stream_close(struct server *server) {
	struct stream *stream = &server->stream;
	if (stream->socket >= 0) {
		// A child of the application may hold the socket open, and so keep it in the set.
		epoll_ctl(server->transport->epoll, EPOLL_CTL_DEL, stream->socket, NULL);
		close(stream->socket);
	}
	buffer_free(&stream->input);
	buffer_free(&stream->output);
	stream->socket = -1;
	stream->dialect = NULL;
	stream->declaration = DECLARATION_NONE;
	stream->written = 0;
	stream->blocked = stream->has_served = false;
}

// A reset discards what the kernel has yet to send, which could otherwise land after later writes.
static void stream_reset(struct server *server) {
	if (server->stream.socket >= 0)
		setsockopt(server->stream.socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
			   sizeof(struct linger));
	stream_close(server);
}

static void stream_give_up(struct server *server, const char *cause) {
	struct stream *stream = &server->stream;
	stream_reset(server);
	server_mark_down(server, cause);
	TAILQ_CONCAT(&stream->sent, &stream->unsent, link);
	server_fail_commands(server, &stream->sent);
}

// What was under way gets one more try on a new connection, if it does no harm to do it twice.
static void stream_start_over(struct server *server, const char *cause) {
	struct stream *stream = &server->stream;
	struct command_list again = TAILQ_HEAD_INITIALIZER(again);
	struct command_list failed = TAILQ_HEAD_INITIALIZER(failed);
	stream_reset(server);
	if (!TAILQ_EMPTY(&stream->sent))
		server_note_failure(server, cause);
	for (struct command *command; (command = command_pop(&stream->sent)) != NULL;) {
		bool repeats = command_may_repeat(command) && !command->retried;
		TAILQ_INSERT_TAIL(repeats ? &again : &failed, command, link);
		command->retried = true;
		server->transport->counters.tcp_retries += repeats;
	}
	TAILQ_CONCAT(&again, &stream->unsent, link);
	TAILQ_CONCAT(&stream->unsent, &again, link);
	server_activate(server);
	server_fail_commands(server, &failed);
}

static void stream_break(struct server *server, const char *cause) {
	const struct stream *stream = &server->stream;
	// A router that is listed as a server may refuse `mn`. twemproxy does so by closing.
	server->refused_declaration =
		stream->declaration == DECLARATION_SENT &&
		(strcmp(cause, FAULT_CLOSED) == 0 || strcmp(cause, FAULT_NO_NOOP) == 0);
	if (stream->has_served || server->refused_declaration ||
	    (stream->dialect != NULL && TAILQ_EMPTY(&stream->sent) && TAILQ_EMPTY(&stream->unsent)))
		stream_start_over(server, cause);
	else
		stream_give_up(server, cause);
}

static int stream_watch(struct server *server, int operation, bool blocked) {
	struct epoll_event event = {EPOLLIN | (blocked ? EPOLLOUT : 0),
				    {.u64 = server->endpoint->public.index}};
	server->stream.blocked = blocked;
	return epoll_ctl(server->transport->epoll, operation, server->stream.socket, &event);
}

static void stream_connect(struct server *server) {
	struct stream *stream = &server->stream;
	const union socket_address *address = &server->endpoint->address;
	server->transport->counters.tcp_connects++;
	stream->progress_ms = server->transport->now_ms;
	if (server->endpoint->router == NULL && !server->refused_declaration &&
	    backlog_misses_nothing(server)) {
		buffer_append(&stream->output, SPAN(DECLARATION));
		stream->declaration = DECLARATION_SENT;
	}
	wire_write(&stream->output, NULL, &(struct command){.kind = COMMAND_PING});
	stream->socket =
		socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (stream->socket < 0 ||
	    setsockopt(stream->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
	    (connect(stream->socket, &address->any, socket_address_bytes(address)) < 0 &&
	     errno != EINPROGRESS) ||
	    stream_watch(server, EPOLL_CTL_ADD, true) < 0)
		stream_give_up(server, strerror(errno));
}

void stream_submit(struct server *server, struct command *command) {
	TAILQ_INSERT_TAIL(&server->stream.unsent, command, link);
	server_activate(server);
}

// A declaration cannot be taken back, so a write that would make it false needs a new connection.
static bool declaration_is_outdated(const struct server *server) {
	return server->stream.declaration == DECLARATION_ANSWERED &&
	       !backlog_misses_nothing(server);
}

static void stream_encode(struct server *server) {
	struct stream *stream = &server->stream;
	for (struct command *command; stream->dialect != NULL && !declaration_is_outdated(server) &&
				      stream->output.length < BUFFER_BYTES &&
				      (command = command_pop(&stream->unsent)) != NULL;) {
		bool is_overdue = command_is_overdue(command, server->transport->now_ms);
		if (is_overdue || !wire_supports(stream->dialect, command)) {
			struct answer answer = {.status = is_overdue ? MEMLANE_TIMED_OUT
								     : MEMLANE_UNSUPPORTED};
			command->done(command, &answer);
			continue;
		}
		if (TAILQ_EMPTY(&stream->sent))
			stream->progress_ms = server->transport->now_ms;
		wire_write(&stream->output, stream->dialect, command);
		TAILQ_INSERT_TAIL(&stream->sent, command, link);
		server->transport->counters.tcp_commands++;
	}
}

static void buffer_empty(struct buffer *buffer) {
	if (buffer->capacity > 2 * BUFFER_BYTES)
		buffer_free(buffer);
	buffer_truncate(buffer, 0);
}

// True if the whole buffer has gone.
static bool stream_write(struct server *server) {
	struct stream *stream = &server->stream;
	if (stream->output.overflowed) {
		stream_give_up(server, strerror(ENOMEM));
		return false;
	}
	struct span rest = span_skip(buffer_span(&stream->output), stream->written);
	ssize_t count = send(stream->socket, rest.data, rest.length, MSG_NOSIGNAL);
	if (count == (ssize_t)rest.length) {
		stream->written = 0;
		buffer_empty(&stream->output);
		return true;
	}
	stream->written += (size_t)MAX(count, 0);
	if ((count < 0 && errno != EAGAIN) || stream_watch(server, EPOLL_CTL_MOD, true) < 0)
		stream_break(server, strerror(errno));
	return false;
}

void stream_send(struct server *server) {
	struct stream *stream = &server->stream;
	if (declaration_is_outdated(server) && TAILQ_EMPTY(&stream->sent))
		stream_close(server);
	if (stream->socket < 0 && !TAILQ_EMPTY(&stream->unsent))
		stream_connect(server);
	if (stream->socket < 0 || stream->blocked)
		return;
	do
		stream_encode(server);
	while ((stream->output.length > 0 || stream->output.overflowed) && stream_write(server));
}

// A router may pass `version` on to a server that is down, so any answer from it will do.
static const struct dialect *dialect_from(const struct server *server, const struct reply *reply) {
	struct span text = reply->answer.message;
	if (server->endpoint->router != NULL)
		return server->endpoint->router;
	if (reply->word != REPLY_VERSION)
		return NULL;
	return dialect_of(memmem(text.data, text.length, "memlane", strlen("memlane"))
				  ? DIALECT_MEMLANE
				  : DIALECT_MEMCACHED);
}

// Returns what is wrong with the answer, or NULL.
static const char *stream_parse_declaration(struct stream *stream, struct span *input) {
	struct reply reply;
	enum reply_progress progress = reply_read(input, &reply);
	if (progress == REPLY_INCOMPLETE)
		return NULL;
	if (progress == REPLY_MALFORMED || reply.word != REPLY_NOOP)
		return FAULT_NO_NOOP;
	stream->declaration = DECLARATION_ANSWERED;
	return NULL;
}

// Hands out every whole answer. Returns what is wrong with the connection, or NULL.
static const char *stream_parse(struct server *server, struct span *input) {
	static const struct command greeting = {.kind = COMMAND_PING};
	struct stream *stream = &server->stream;
	if (stream->declaration == DECLARATION_SENT) {
		const char *fault = stream_parse_declaration(stream, input);
		if (stream->declaration == DECLARATION_SENT)
			return fault;
	}
	while (input->length > 0) {
		const struct command *next =
			stream->dialect ? TAILQ_FIRST(&stream->sent) : &greeting;
		struct reply reply;
		enum reply_progress progress =
			next != NULL ? reply_read_for(next, input, &reply) : REPLY_MALFORMED;
		if (progress != REPLY_READ)
			return progress == REPLY_MALFORMED ? "its reply is not memcached's" : NULL;
		if (next == &greeting) {
			stream->dialect = dialect_from(server, &reply);
			if (stream->dialect == NULL)
				return "it refuses `version`; it may have too many connections";
			continue;
		}
		struct command *command = command_pop(&stream->sent);
		stream->has_served = true;
		server_note_answer(server);
		command->done(command, &reply.answer);
		if (reply.word == REPLY_OUT_OF_STEP)
			return "it did not understand an earlier command";
	}
	return NULL;
}

static const char *stream_read(struct server *server) {
	struct buffer *input = &server->stream.input;
	if (!buffer_grow(input, READ_BYTES))
		return strerror(ENOMEM);
	ssize_t count = recv(server->stream.socket, input->data + input->length,
			     input->capacity - input->length, 0);
	if (count <= 0)
		return count == 0 ? FAULT_CLOSED : errno == EAGAIN ? NULL : strerror(errno);
	input->length += (size_t)count;
	struct span rest = buffer_span(input);
	const char *fault = stream_parse(server, &rest);
	if (rest.data != input->data)
		memmove(input->data, rest.data, rest.length);
	input->length = rest.length;
	if (rest.length == 0)
		buffer_empty(input);
	return fault;
}

void stream_handle(struct server *server, uint32_t events) {
	struct stream *stream = &server->stream;
	if (stream->socket < 0)
		return;
	stream->progress_ms = server->transport->now_ms;
	const char *fault = events & ~EPOLLOUT ? stream_read(server) : NULL;
	if (fault == NULL && (events & EPOLLOUT) && stream_watch(server, EPOLL_CTL_MOD, false) < 0)
		fault = strerror(errno);
	if (fault != NULL)
		stream_break(server, fault);
	server_activate(server);
}

uint64_t stream_due_ms(const struct server *server) {
	const struct stream *stream = &server->stream;
	bool is_owed = stream->socket >= 0 && (!stream->dialect || !TAILQ_EMPTY(&stream->sent));
	// The clock is cut to milliseconds, so one more makes sure of the whole time.
	return is_owed ? stream->progress_ms + server->transport->settings.tcp_timeout_ms + 1
		       : NEVER_MS;
}

void stream_expire(struct server *server) {
	if (stream_due_ms(server) <= server->transport->polled_ms)
		stream_give_up(server, "no answer over TCP within tcp-timeout-ms");
}
