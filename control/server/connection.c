// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

// Beside a value, this holds a get of 30,000 of the longest keys.
#define LINE_ROOM_BYTES (8 * MEBIBYTE)
#define TURN_INPUT_BYTES (2 * MEBIBYTE)
#define TURN_OUTPUT_BYTES (64 * KIBIBYTE)
// An unfinished request up to this long is copied to the worker's buffer, to be continued there.
#define CARRY_LIMIT_BYTES (WORKER_READ_BYTES / 4)
// A worker's output buffer that has grown past this is given back.
#define KEPT_OUTPUT_BYTES (2 * MEBIBYTE)

size_t connection_limit_bytes(const struct control_settings *settings) {
	return settings->cache.value_limit_bytes + LINE_ROOM_BYTES;
}

static struct server *server_of(const struct connection *connection) {
	return connection->worker->thread.server;
}

static uint64_t now_ms(const struct connection *connection) {
	return store_now_ms(cache_store(server_of(connection)->service.cache));
}

uint64_t connection_idle_ms(const struct connection *connection) {
	uint64_t active_ms = atomic_load_explicit(&connection->active_ms, memory_order_relaxed);
	uint64_t current_ms = now_ms(connection);
	return current_ms - MIN(active_ms, current_ms);
}

static bool await(struct connection *connection, int operation, uint32_t events) {
	atomic_store_explicit(&connection->events, events, memory_order_relaxed);
	struct epoll_event event = {events, {.ptr = connection}};
	return epoll_ctl(connection->worker->poller, operation, connection->descriptor, &event) ==
	       0;
}

void connection_open(struct worker *worker, int descriptor) {
	struct server *server = worker->thread.server;
	struct connection *connection = malloc(sizeof(*connection));
	if (connection == NULL) {
		server->connection_count--;
		close(descriptor);
		return;
	}
	*connection = (struct connection){
		.holding.account = &worker->account,
		.worker = worker,
		.session = session_create(&server->service, worker->thread.cache_worker, false),
		.descriptor = descriptor,
		.status = SESSION_NEEDS_INPUT,
	};
	connection->active_ms = now_ms(connection);
	pthread_mutex_lock(&worker->connections_lock);
	LIST_INSERT_HEAD(&worker->connections, connection, link);
	pthread_mutex_unlock(&worker->connections_lock);
	COUNT(worker->thread.counters, total_connections);
	if (server->settings->verbosity > 1)
		log_info("connection %d opened", descriptor);
	if (connection->session == NULL || !await(connection, EPOLL_CTL_ADD, EPOLLIN))
		connection_close(connection);
}

static void drop_backlogs(struct connection *connection) {
	backlog_clear(&connection->input);
	backlog_clear(&connection->output);
	budget_charge(&server_of(connection)->budget, &connection->holding, 0, true);
}

void connection_close(struct connection *connection) {
	struct server *server = server_of(connection);
	pthread_mutex_lock(&connection->worker->connections_lock);
	LIST_REMOVE(connection, link);
	pthread_mutex_unlock(&connection->worker->connections_lock);
	if (server->settings->verbosity > 1)
		log_info("connection %d closed", connection->descriptor);
	drop_backlogs(connection);
	if (connection->session != NULL)
		session_destroy(connection->session);
	server->connection_count--;
	close(connection->descriptor);
	free(connection);
}

// Both return the bytes moved, which are 0 if the socket would block, or -1 once the stream is
// over.
static ssize_t receive(struct connection *connection, char *target, size_t room) {
	ssize_t count = recv(connection->descriptor, target, room, 0);
	if (count <= 0)
		return count < 0 && errno == EAGAIN ? 0 : -1;
	COUNT_MANY(connection->worker->thread.counters, bytes_read, (size_t)count);
	return count;
}

static ssize_t transmit(struct connection *connection, struct span bytes) {
	ssize_t count = bytes.length > 0 ? send(connection->descriptor, bytes.data, bytes.length,
						MSG_NOSIGNAL)
					 : 0;
	if (count < 0)
		return errno == EAGAIN ? 0 : -1;
	COUNT_MANY(connection->worker->thread.counters, bytes_written, (size_t)count);
	return count;
}

// Sends the worker's output, and keeps what the socket will not take yet.
static bool send_output(struct connection *connection) {
	struct buffer *output = &connection->worker->output;
	if (output->length == 0)
		return true;
	ssize_t sent = transmit(connection, buffer_span(output));
	bool sound =
		sent >= 0 && !output->overflowed &&
		backlog_assign(&connection->output, span_skip(buffer_span(output), (size_t)sent));
	buffer_truncate(output, 0);
	if (output->capacity > KEPT_OUTPUT_BYTES)
		buffer_free(output);
	return sound;
}

// Returns the bytes of `input` that the session is done with.
static size_t run_session(struct connection *connection, struct span input, bool refuse) {
	struct worker *worker = connection->worker;
	struct cache_worker *cache_worker = worker->thread.cache_worker;
	struct session_turn turn = {TURN_OUTPUT_BYTES,
				    server_of(connection)->settings->turn_requests};
	cache_worker_begin(cache_worker);
	struct session_outcome outcome =
		refuse ? session_refuse(connection->session, input, &worker->output)
		       : session_run(connection->session, input, &worker->output, turn);
	atomic_store_explicit(&connection->active_ms, cache_worker_reader(cache_worker)->now_ms,
			      memory_order_relaxed);
	cache_worker_end(cache_worker);
	connection->status = outcome.status;
	connection->wanted_bytes = outcome.wanted_bytes;
	if (refuse)
		COUNT(worker->thread.counters, buffer_refusals);
	if (outcome.status == SESSION_PAUSED)
		COUNT(worker->thread.counters, conn_yields);
	return outcome.consumed_bytes;
}

// Charges for what the turn has left over, and chooses the event that starts the next one. A paused
// session waits for EPOLLOUT even with nothing to send, which puts it behind the others.
static bool end_turn(struct connection *connection, bool progressed) {
	if (connection->status == SESSION_CLOSED)
		backlog_clear(&connection->input);
	size_t held_bytes = connection->input.capacity + connection->output.capacity;
	budget_charge(&server_of(connection)->budget, &connection->holding, held_bytes, progressed);
	bool reads = connection->status == SESSION_NEEDS_INPUT &&
		     backlog_length(&connection->output) == 0;
	uint32_t events = reads ? EPOLLIN : EPOLLOUT;
	if (connection->status == SESSION_CLOSED && held_bytes == 0)
		return false;
	return events == atomic_load_explicit(&connection->events, memory_order_relaxed) ||
	       await(connection, EPOLL_CTL_MOD, events);
}

static bool run_backlog(struct connection *connection, bool refuse) {
	struct backlog *input = &connection->input;
	size_t consumed = run_session(connection, backlog_span(input), refuse);
	bool progressed = consumed > 0 || connection->worker->output.length > 0;
	backlog_consume(input, consumed);
	// The start of the next request does not keep the memory of a long one before it.
	if (connection->status == SESSION_NEEDS_INPUT && input->start > 0)
		backlog_resize(input, backlog_length(input));
	return send_output(connection) && end_turn(connection, progressed);
}

// The rest of a long value is often in the socket already. Read now, it needs no memory of its own.
static struct span finish_value(struct connection *connection, struct span begun) {
	char *end = connection->worker->input + WORKER_READ_BYTES;
	if (connection->status != SESSION_NEEDS_INPUT || connection->wanted_bytes <= begun.length ||
	    connection->wanted_bytes > WORKER_INPUT_BYTES - WORKER_READ_BYTES)
		return begun;
	// If the stream is over, the next turn finds that out.
	ssize_t count = receive(connection, end, connection->wanted_bytes - begun.length);
	struct span input = {begun.data, begun.length + (size_t)MAX(count, 0)};
	return span_skip(input, run_session(connection, input, false));
}

static bool read_and_run(struct connection *connection) {
	struct span carried = backlog_span(&connection->input);
	char *buffer = connection->worker->input;
	ssize_t count =
		receive(connection, buffer + carried.length, WORKER_READ_BYTES - carried.length);
	if (count <= 0)
		return count == 0;
	memcpy(buffer, carried.data, carried.length);
	struct span input = {buffer, carried.length + (size_t)count};
	struct span rest = span_skip(input, run_session(connection, input, false));
	if (UNLIKELY(input.length == WORKER_READ_BYTES))
		rest = finish_value(connection, rest);
	return send_output(connection) && backlog_assign(&connection->input, rest) &&
	       end_turn(connection, rest.data != buffer);
}

// Memory for a long request doubles as its bytes arrive, whatever length it has announced.
static bool make_room(struct connection *connection) {
	struct backlog *input = &connection->input;
	size_t limit_bytes = connection_limit_bytes(server_of(connection)->settings);
	if (connection->wanted_bytes > backlog_length(input))
		limit_bytes = MIN(limit_bytes, connection->wanted_bytes);
	return input->end < input->capacity ||
	       (backlog_length(input) < limit_bytes &&
		backlog_resize(input, MIN(2 * backlog_length(input), limit_bytes)));
}

static bool read_long_request(struct connection *connection) {
	struct backlog *input = &connection->input;
	size_t turn_end = input->end + TURN_INPUT_BYTES;
	do {
		if (!make_room(connection))
			return run_backlog(connection, true);
		ssize_t count = receive(connection, input->data + input->end,
					MIN(input->capacity, turn_end) - input->end);
		if (count < 0)
			return false;
		input->end += (size_t)count;
	} while (input->end == input->capacity &&
		 input->end < MIN(connection->wanted_bytes, turn_end));
	return run_backlog(connection, false);
}

static bool send_backlog(struct connection *connection) {
	ssize_t sent = transmit(connection, backlog_span(&connection->output));
	if (sent < 0)
		return false;
	backlog_consume(&connection->output, (size_t)sent);
	atomic_store_explicit(&connection->active_ms, now_ms(connection), memory_order_relaxed);
	return end_turn(connection, backlog_length(&connection->output) == 0);
}

static bool take_turn(struct connection *connection) {
	if (backlog_length(&connection->output) > 0)
		return send_backlog(connection);
	if (connection->status == SESSION_PAUSED)
		return run_backlog(connection, false);
	if (connection->status == SESSION_CLOSED)
		return false;
	if (backlog_length(&connection->input) > CARRY_LIMIT_BYTES)
		return read_long_request(connection);
	return read_and_run(connection);
}

void connection_take_turn(struct connection *connection) {
	if (!take_turn(connection))
		connection_close(connection);
}

// An unfinished request can be refused with the stream still in step. Unread replies cannot.
void connection_evict(struct connection *connection) {
	if (atomic_load_explicit(&connection->events, memory_order_relaxed) == EPOLLOUT) {
		COUNT(connection->worker->thread.counters, buffer_kicks);
		// The kernel drops its own copy of them too, and resets the connection.
		struct linger none = {.l_onoff = true};
		setsockopt(connection->descriptor, SOL_SOCKET, SO_LINGER, &none, sizeof(none));
	} else if (run_backlog(connection, true) && connection->holding.bytes == 0) {
		return;
	}
	drop_backlogs(connection);
	connection->status = SESSION_CLOSED;
	// This makes epoll report it, and that turn closes it.
	shutdown(connection->descriptor, SHUT_RDWR);
}
