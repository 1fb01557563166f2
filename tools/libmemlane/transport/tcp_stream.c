// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/tcp_stream.h"

#include "common/base/assertions.h"
#include "libmemlane/abi.h"
#include "libmemlane/transport/delete_queue.h"
#include "libmemlane/transport/greeting.h"
#include "libmemlane/transport/spool_replay.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

#define PROMISE_LINE "mn replays-deletes\r\n"
#define FAULT_NO_NOOP "it refuses `mn`"
#define READ_BYTES (16 * KIBIBYTE)
// Commands are encoded this far ahead of the socket. A larger buffer is given back once it is idle.
#define BUFFER_BYTES (256 * KIBIBYTE)
// A command that has been sent cannot be dropped, so this bounds the memory of abandoned ones.
#define SENT_LIMIT 8192
// Reads whose caller limits its memory are sent only so far ahead, in number and in the bytes that
// they are likely to bring. The rest can then still be dropped, and hold up no other command.
#define LIMITED_READS_MOST 128
#define LIMITED_READS_LEAST 2
#define LIMITED_READS_BYTES (2 * MEBIBYTE)

// A reset discards what the kernel has yet to send, which could otherwise land after later writes.
static void close_socket(const struct server *server, int *descriptor, bool resets) {
	if (*descriptor < 0)
		return;
	if (resets)
		setsockopt(*descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
			   sizeof(struct linger));
	// If a forked child has the socket too, close() would leave it in epoll.
	epoll_ctl(server->transport->epoll, EPOLL_CTL_DEL, *descriptor, NULL);
	close(*descriptor);
	*descriptor = -1;
}

// TLS is not told of the end: in a forked child, that would corrupt the parent's connection.
static void stream_end(struct server *server, bool resets) {
	struct tcp_stream *stream = &server->stream;
	tls_free(stream->tls);
	stream->tls = NULL;
	stream->greeting = GREETING_DONE;
	close_socket(server, &stream->socket, resets);
	byte_queue_free(&stream->input);
	byte_queue_free(&stream->output);
	stream->dialect = NULL;
	stream->promise = PROMISE_NONE;
	stream->sent_count = stream->limited_count = 0;
	stream->blocked = stream->has_served = false;
}

void tcp_stream_close(struct server *server) {
	stream_end(server, false);
	close_socket(server, &server->stream.lingering_socket, false);
}

static void stream_reset(struct server *server) {
	stream_end(server, true);
	server_note_disconnect(server);
}

// Takes the server down, and fails all its commands.
static void stream_fail(struct server *server, const char *cause) {
	struct tcp_stream *stream = &server->stream;
	stream_reset(server);
	server_set_down(server, cause);
	stream->lingering_until_ms = 0;
	TAILQ_CONCAT(&stream->sent, &stream->unsent, link);
	server_fail_commands(server, &stream->sent);
}

// Commands that were sent get one more try on a new connection, if running them twice does no harm.
static void stream_reconnect(struct server *server, const char *cause) {
	struct tcp_stream *stream = &server->stream;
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
	server_hold_unsent(server);
	server_activate(server);
	server_fail_commands(server, &failed);
}

// A connection that has worked may just have been closed as idle, or by a restart, so we try a new
// one. One that fails before its first answer means that the server is down.
static void handle_fault(struct server *server, const char *cause) {
	const struct tcp_stream *stream = &server->stream;
	// A router that is listed as a server may refuse `mn`. twemproxy does so by closing.
	server->refused_promise =
		stream->promise == PROMISE_SENT &&
		(strcmp(cause, FAULT_CLOSED) == 0 || strcmp(cause, FAULT_NO_NOOP) == 0);
	if (stream->has_served || server->refused_promise ||
	    (stream->dialect != NULL && TAILQ_EMPTY(&stream->sent) && TAILQ_EMPTY(&stream->unsent)))
		stream_reconnect(server, cause);
	else
		stream_fail(server, cause);
}

static int stream_watch(struct server *server, int operation, bool blocked) {
	struct epoll_event event = {EPOLLIN | (blocked ? EPOLLOUT : 0),
				    {.u64 = server->endpoint->public.index}};
	server->stream.blocked = blocked;
	return epoll_ctl(server->transport->epoll, operation, server->stream.socket, &event);
}

static void stream_connect(struct server *server) {
	struct tcp_stream *stream = &server->stream;
	const union socket_address *address = &server->endpoint->address;
	DEBUG_ASSERT(stream->socket < 0 && TAILQ_EMPTY(&stream->sent));
	server->transport->counters.tcp_connects++;
	stream->progress_ms = server->transport->now_ms;
	if (!server->endpoint->public.is_router && !server->refused_promise &&
	    delete_queue_covers_all_writes(server)) {
		buffer_append(&stream->output.bytes, SPAN(PROMISE_LINE));
		stream->promise = PROMISE_SENT;
	}
	// A router is sent `version` although its dialect is known, to see that it answers. The one
	// server of `memlane get --server` is sent nothing but the user's command.
	stream->dialect = server->endpoint->public.is_router ? NULL : server->endpoint->dialect;
	if (stream->dialect == NULL)
		command_write(&stream->output.bytes, NULL, &(struct command){.kind = COMMAND_PING});
	stream->socket =
		socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (stream->socket < 0 ||
	    setsockopt(stream->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
	    (connect(stream->socket, &address->any, socket_address_bytes(address)) < 0 &&
	     errno != EINPROGRESS) ||
	    !greeting_begin(server) || stream_watch(server, EPOLL_CTL_ADD, true) < 0)
		stream_fail(server, strerror(errno));
}

// A promise cannot be taken back, so a write that would make it false needs a new connection.
static bool promise_is_outdated(const struct server *server) {
	return server->stream.promise == PROMISE_ANSWERED &&
	       !delete_queue_covers_all_writes(server);
}

// False if the peer cannot take the command. Without `ms`, a store goes without its CAS.
static bool fit_to_peer(const struct tcp_stream *stream, struct command *command) {
	if (stream->lacks_meta_set && command_has_value(command)) {
		command->with_cas = false;
		if (command->kind == COMMAND_META || key_needs_base64(command->key))
			return false;
	}
	return command_is_supported(stream->dialect, command);
}

// MEMLANE_OK, or the status with which the command ends unsent.
static enum memlane_status check_command(struct server *server, struct command *command) {
	if (command_is_overdue(command, server->transport->now_ms))
		return MEMLANE_TIMED_OUT;
	if (command->has_space != NULL && !command->has_space(command))
		return MEMLANE_NO_MEMORY;
	return fit_to_peer(&server->stream, command) ? MEMLANE_OK : MEMLANE_UNSUPPORTED;
}

static bool may_encode_next(const struct server *server) {
	const struct tcp_stream *stream = &server->stream;
	const struct command *next = TAILQ_FIRST(&stream->unsent);
	if (next == NULL || stream->dialect == NULL || promise_is_outdated(server) ||
	    stream->sent_count >= SENT_LIMIT || stream->output.bytes.length >= BUFFER_BYTES)
		return false;
	return next->has_space == NULL || stream->limited_count < LIMITED_READS_LEAST ||
	       (stream->limited_count < LIMITED_READS_MOST &&
		stream->limited_count * stream->value_bytes < LIMITED_READS_BYTES);
}

static void stream_encode(struct server *server) {
	struct tcp_stream *stream = &server->stream;
	while (may_encode_next(server)) {
		struct command *command = command_pop(&stream->unsent);
		enum memlane_status status = check_command(server, command);
		if (status != MEMLANE_OK) {
			command->done(command, &(struct answer){.status = status});
			continue;
		}
		if (TAILQ_EMPTY(&stream->sent))
			stream->progress_ms = server->transport->now_ms;
		command_write(&stream->output.bytes, stream->dialect, command);
		TAILQ_INSERT_TAIL(&stream->sent, command, link);
		stream->sent_count++;
		stream->limited_count += command->has_space != NULL;
		command->is_sent = true;
		server->transport->counters.tcp_commands++;
	}
}

// Frees an empty queue that a large value made grow.
static void trim(struct byte_queue *queue) {
	if (byte_queue_length(queue) == 0 && queue->bytes.capacity > 2 * BUFFER_BYTES)
		byte_queue_free(queue);
}

// True if the whole buffer has gone.
static bool stream_write(struct server *server) {
	struct tcp_stream *stream = &server->stream;
	if (stream->output.bytes.overflowed) {
		stream_fail(server, strerror(ENOMEM));
		return false;
	}
	struct span rest = byte_queue_span(&stream->output);
	ssize_t count = tls_or_plain_send(stream->tls, stream->socket, rest.data, rest.length);
	byte_queue_consume(&stream->output, (size_t)MAX(count, 0));
	if (count == (ssize_t)rest.length) {
		trim(&stream->output);
		return true;
	}
	if ((count < 0 && errno != EAGAIN) || stream_watch(server, EPOLL_CTL_MOD, true) < 0)
		handle_fault(server, tcp_stream_explain_errno(stream));
	return false;
}

void tcp_stream_send(struct server *server) {
	struct tcp_stream *stream = &server->stream;
	if (promise_is_outdated(server) && TAILQ_EMPTY(&stream->sent))
		stream_end(server, false);
	if (stream->socket < 0 && !TAILQ_EMPTY(&stream->unsent)) {
		stream_connect(server);
		// Without an opening `version`, it is a command in `sent` that starts the timeout.
		stream_encode(server);
	}
	if (stream->socket < 0 || stream->blocked || stream->greeting != GREETING_DONE)
		return;
	do
		stream_encode(server);
	while ((stream->output.bytes.length > 0 || stream->output.bytes.overflowed) &&
	       stream_write(server));
}

// NULL if the peer refused `version`. A router may pass `version` on to a server that is down, so
// any answer from it will do.
static const struct dialect *dialect_from(const struct server *server,
					  const struct command_reply *reply) {
	struct span text = reply->answer.message;
	if (server->endpoint->dialect != NULL)
		return server->endpoint->dialect;
	if (reply->type != REPLY_VERSION)
		return NULL;
	return dialect_of(memmem(text.data, text.length, "memlane", strlen("memlane"))
				  ? DIALECT_MEMLANE
				  : DIALECT_MEMCACHED);
}

static bool is_before_meta_set(struct span version_line) {
	char text[32];
	snprintf(text, sizeof(text), "%.*s", SPAN_FORMAT(version_line));
	return span_starts_with(version_line, SPAN("VERSION 1.")) &&
	       strverscmp(text, "VERSION 1.6.10") < 0;
}

// Returns what is wrong with the answer, or NULL.
static const char *parse_promise_reply(struct tcp_stream *stream, struct span *input) {
	struct command_reply reply;
	enum reply_progress progress = command_read_any_reply(input, &reply);
	if (progress == REPLY_INCOMPLETE)
		return NULL;
	if (progress == REPLY_MALFORMED || reply.type != REPLY_NOOP)
		return FAULT_NO_NOOP;
	stream->promise = PROMISE_ANSWERED;
	return NULL;
}

// Completes every command whose whole answer has come. Returns what is wrong with the connection,
// or NULL.
static const char *stream_parse(struct server *server, struct span *input) {
	static const struct command opening_version = {.kind = COMMAND_PING};
	struct tcp_stream *stream = &server->stream;
	if (!stream->has_served && reply_wants_login(*input))
		return FAULT_NEEDS_PASSWORD;
	if (stream->promise == PROMISE_SENT) {
		const char *fault = parse_promise_reply(stream, input);
		if (stream->promise == PROMISE_SENT)
			return fault;
	}
	while (input->length > 0) {
		const struct command *next =
			stream->dialect ? TAILQ_FIRST(&stream->sent) : &opening_version;
		struct command_reply reply;
		enum reply_progress progress =
			next != NULL ? command_read_reply(next, input, &reply) : REPLY_MALFORMED;
		if (progress != REPLY_COMPLETE)
			return progress == REPLY_MALFORMED ? FAULT_MALFORMED : NULL;
		if (next == &opening_version) {
			stream->dialect = dialect_from(server, &reply);
			stream->lacks_meta_set = is_before_meta_set(reply.answer.message);
			if (stream->dialect == NULL)
				return "it refuses `version`; it may have too many connections";
			continue;
		}
		struct command *command = command_pop(&stream->sent);
		bool is_broken = command_broke_stream(command, &reply);
		stream->sent_count--;
		if (command->has_space != NULL) {
			stream->limited_count--;
			stream->value_bytes =
				MAX(reply.answer.value.length, stream->value_bytes / 8 * 7);
		}
		stream->has_served = true;
		server_note_answer(server);
		if (command->kind == COMMAND_GET && command != &server->probe)
			server_note_read(server, false);
		command->done(command, &reply.answer);
		if (is_broken)
			return "it did not understand an earlier command";
	}
	return NULL;
}

// Returns what is wrong with the connection, or NULL.
static const char *stream_read(struct server *server) {
	struct tcp_stream *stream = &server->stream;
	struct byte_queue *input = &stream->input;
	char *space = byte_queue_reserve(input, READ_BYTES);
	if (space == NULL)
		return strerror(ENOMEM);
	ssize_t count = tls_or_plain_receive(stream->tls, stream->socket, space,
					     input->bytes.capacity - input->bytes.length);
	if (count <= 0)
		return count == 0        ? FAULT_CLOSED
		       : errno == EAGAIN ? NULL
					 : tcp_stream_explain_errno(stream);
	input->bytes.length += (size_t)count;
	struct span rest = byte_queue_span(input);
	const char *fault = stream_parse(server, &rest);
	byte_queue_consume(input, byte_queue_length(input) - rest.length);
	trim(input);
	return fault;
}

// epoll does not show the input that TLS has already taken from the socket.
static const char *stream_read_all(struct server *server) {
	const char *fault;
	do
		fault = stream_read(server);
	while (fault == NULL && server->stream.tls != NULL && tls_has_input(server->stream.tls));
	return fault;
}

static void stream_greet(struct server *server) {
	const struct tls *tls = server->stream.tls;
	const char *fault = greeting_advance(server);
	if (fault == NULL &&
	    stream_watch(server, EPOLL_CTL_MOD, tls != NULL && tls_wants_write(tls)) < 0)
		fault = strerror(errno);
	if (fault != NULL)
		stream_fail(server, fault);
	server_activate(server);
}

void tcp_stream_handle(struct server *server, uint32_t events) {
	struct tcp_stream *stream = &server->stream;
	if (stream->socket < 0)
		return;
	stream->progress_ms = server->transport->now_ms;
	if (stream->greeting != GREETING_DONE)
		return stream_greet(server);
	const char *fault = events & ~EPOLLOUT ? stream_read_all(server) : NULL;
	if (fault == NULL && (events & EPOLLOUT) && stream_watch(server, EPOLL_CTL_MOD, false) < 0)
		fault = strerror(errno);
	if (fault != NULL)
		handle_fault(server, fault);
	server_activate(server);
}

static bool may_yet_store(const struct tcp_stream *stream) {
	const struct command *command;
	TAILQ_FOREACH(command, &stream->sent, link) {
		if (command->kind >= COMMAND_INCR && !command->is_direct)
			return true;
	}
	return false;
}

// A hung server runs what its kernel has received when it resumes, even after a reset. A set could
// then come after the replayed delete that was meant to undo it. So we end our side in order, and
// replay only once the server has ended its own, which it does after the last command.
//
// If it is the network that is silent, what we have sent is better discarded by a reset.
static void begin_lingering(struct server *server) {
	struct tcp_stream *stream = &server->stream;
	struct tcp_info state = {0};
	struct epoll_event event = {EPOLLIN,
				    {.u64 = EVENT_LINGERING + server->endpoint->public.index}};
	getsockopt(stream->socket, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof(state)});
	if (stream->socket < 0 || stream->lingering_socket >= 0 || !may_yet_store(stream) ||
	    state.tcpi_state != TCP_ESTABLISHED || state.tcpi_retransmits > 0 ||
	    shutdown(stream->socket, SHUT_WR) < 0 ||
	    epoll_ctl(server->transport->epoll, EPOLL_CTL_MOD, stream->socket, &event) < 0)
		return;
	stream->lingering_socket = stream->socket;
	stream->socket = -1;
	spool_replay_begin_lingering(server);
}

static void end_lingering(struct server *server) {
	close_socket(server, &server->stream.lingering_socket, true);
	spool_replay_end_lingering(server);
	server_activate(server);
}

void tcp_stream_handle_lingering(struct server *server) {
	// With MSG_TRUNC, TCP discards the bytes.
	ssize_t count = recv(server->stream.lingering_socket, NULL, BUFFER_BYTES, MSG_TRUNC);
	if (count == 0 || (count < 0 && errno != EAGAIN))
		end_lingering(server);
}

static uint64_t answer_due_ms(const struct server *server) {
	const struct tcp_stream *stream = &server->stream;
	bool awaits_answer =
		stream->socket >= 0 && (!stream->dialect || !TAILQ_EMPTY(&stream->sent));
	// The clock is rounded down to milliseconds, so one more ensures the full timeout.
	return awaits_answer ? stream->progress_ms + server->transport->settings.tcp_timeout_ms + 1
			     : NEVER_MS;
}

static uint64_t lingering_due_ms(const struct server *server) {
	return server->stream.lingering_socket >= 0 && !server->down
		       ? server->stream.lingering_until_ms
		       : NEVER_MS;
}

uint64_t tcp_stream_due_ms(const struct server *server) {
	return MIN(answer_due_ms(server), lingering_due_ms(server));
}

void tcp_stream_expire(struct server *server) {
	const struct transport *transport = server->transport;
	if (answer_due_ms(server) <= transport->polled_ms) {
		begin_lingering(server);
		stream_fail(server, FAULT_SILENT);
	}
	if (lingering_due_ms(server) == 0)
		server->stream.lingering_until_ms =
			transport->now_ms + LINGERING_TIMEOUTS * transport->settings.tcp_timeout_ms;
	else if (lingering_due_ms(server) <= transport->polled_ms)
		end_lingering(server);
}
