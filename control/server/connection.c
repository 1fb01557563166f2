// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/connection.h"

#include "server/stream.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

// Beside a value, this holds a get of 30,000 of the longest keys.
#define LINE_ROOM_BYTES (8 * MEBIBYTE)
#define TURN_INPUT_BYTES (4 * MEBIBYTE)
// No more than this, so that a value which is sent from its item is the last of its turn.
#define TURN_OUTPUT_BYTES VALUE_REF_MINIMUM_BYTES
// An unfinished request up to this long is copied to the worker's buffer, to be continued there.
#define CARRY_LIMIT_BYTES (WORKER_READ_BYTES / 4)
// A worker's output buffer that has grown past this is given back.
#define KEPT_OUTPUT_BYTES (2 * MEBIBYTE)
// A referenced value is sent in pieces of this size, so that little is copied in vain.
#define SEND_PIECE_BYTES (256 * KIBIBYTE)
// A connection that has moved no byte for this long has stopped. TCP retransmits several times
// within it.
#define STALL_MS 5000
// epoll reports a hang-up whatever it is asked for, but this way only once.
#define NO_EVENTS EPOLLONESHOT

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

static void note_activity(struct connection *connection) {
	atomic_store_explicit(&connection->active_ms, now_ms(connection), memory_order_relaxed);
}

static bool await(struct connection *connection, int operation, uint32_t events) {
	atomic_store_explicit(&connection->events, events, memory_order_relaxed);
	struct epoll_event event = {events, {.ptr = connection}};
	return epoll_ctl(connection->worker->poller, operation, connection->descriptor, &event) ==
	       0;
}

// NULL if memory is short.
static struct connection *create(struct worker *worker, int descriptor) {
	struct server *server = worker->thread.server;
	struct connection *connection = malloc(sizeof(*connection));
	if (connection == NULL) {
		server->connection_count--;
		close(descriptor);
		return NULL;
	}
	*connection = (struct connection){
		.worker = worker,
		.session = session_create(&server->service, worker->thread.cache_worker, false),
		.descriptor = descriptor,
		.status = SESSION_NEEDS_INPUT,
	};
	note_activity(connection);
	pthread_mutex_lock(&worker->connections_lock);
	LIST_INSERT_HEAD(&worker->connections, connection, link);
	pthread_mutex_unlock(&worker->connections_lock);
	COUNT(worker->thread.counters, total_connections);
	if (server->settings->verbosity > 1)
		log_info("connection %d opened", descriptor);
	if (connection->session != NULL && await(connection, EPOLL_CTL_ADD, EPOLLIN))
		return connection;
	connection_close(connection);
	return NULL;
}

void connection_open(struct worker *worker, int descriptor) {
	create(worker, descriptor);
}

// Brings the budget, and the worker's list of holders, in line with what the connection holds.
static void account(struct connection *connection) {
	struct budget *budget = &server_of(connection)->budget;
	struct holding *holding = &connection->holding;
	size_t input_bytes = connection->input.capacity;
	if (input_bytes < WORKER_READ_BYTES)
		budget_release(budget, holding);
	if (holding->reservation == RESERVATION_GRANTED)
		input_bytes = 0;
	budget_charge(budget, holding, input_bytes + connection->output.text.capacity);
	bool is_holder = holding->bytes + holding->reserved_bytes > 0 ||
			 connection->output.value.value != NULL;
	if (is_holder && !connection->is_holder)
		LIST_INSERT_HEAD(&connection->worker->holders, connection, holder_link);
	else if (!is_holder && connection->is_holder)
		LIST_REMOVE(connection, holder_link);
	connection->is_holder = is_holder;
}

// Leaves the socket open.
static void destroy(struct connection *connection) {
	pthread_mutex_lock(&connection->worker->connections_lock);
	LIST_REMOVE(connection, link);
	pthread_mutex_unlock(&connection->worker->connections_lock);
	backlog_clear(&connection->input);
	unsent_clear(&connection->output);
	account(connection);
	session_destroy(connection->session);
	server_of(connection)->connection_count--;
	free(connection);
}

void connection_close(struct connection *connection) {
	int descriptor = connection->descriptor;
	if (server_of(connection)->settings->verbosity > 1)
		log_info("connection %d closed", descriptor);
	destroy(connection);
	close(descriptor);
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
	bool sound = sent >= 0 && !output->overflowed &&
		     unsent_keep(&connection->output, output, (size_t)sent);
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
	unsent_refer(&connection->output, server_of(connection)->service.cache, &worker->output);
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
static bool end_turn(struct connection *connection) {
	if (connection->status == SESSION_CLOSED)
		backlog_clear(&connection->input);
	account(connection);
	bool has_output = unsent_length(&connection->output) > 0;
	if (connection->status == SESSION_CLOSED && !has_output)
		return false;
	uint32_t events =
		connection->status == SESSION_NEEDS_INPUT && !has_output ? EPOLLIN : EPOLLOUT;
	return events == atomic_load_explicit(&connection->events, memory_order_relaxed) ||
	       await(connection, EPOLL_CTL_MOD, events);
}

static bool run_backlog(struct connection *connection, bool refuse) {
	struct backlog *input = &connection->input;
	backlog_consume(input, run_session(connection, backlog_span(input), refuse));
	// The start of the next request does not keep the memory of a long one before it.
	if (connection->status == SESSION_NEEDS_INPUT && input->start > 0)
		backlog_resize(input, backlog_length(input));
	return send_output(connection) && end_turn(connection);
}

static size_t copied_bytes(const struct connection *connection) {
	return value_refs_copied_bytes(server_of(connection)->service.cache);
}

// A request whose missing bytes are all in the socket is over within its turn, and so needs no
// memory between turns. It still waits while slow readers' copies are over their limit, since a
// large write may add another.
static bool can_finish_now(const struct connection *connection, size_t missing_bytes) {
	return missing_bytes <= TURN_INPUT_BYTES &&
	       copied_bytes(connection) <= server_of(connection)->budget.copy_limit_bytes &&
	       stream_unread_bytes(connection->descriptor) >= missing_bytes;
}

// The rest of a long value is often in the socket already, and fits in the worker's buffer.
static struct span finish_value(struct connection *connection, struct span begun) {
	char *end = connection->worker->input + WORKER_READ_BYTES;
	if (connection->status != SESSION_NEEDS_INPUT || connection->wanted_bytes <= begun.length ||
	    connection->wanted_bytes > WORKER_INPUT_BYTES - WORKER_READ_BYTES ||
	    !can_finish_now(connection, connection->wanted_bytes - begun.length))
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
	       end_turn(connection);
}

// SIZE_MAX for a line, whose length is not known.
static size_t missing_bytes(const struct connection *connection) {
	size_t length = backlog_length(&connection->input);
	return connection->wanted_bytes > length ? connection->wanted_bytes - length : SIZE_MAX;
}

// The length of the unfinished request, or else the most that it can be.
static size_t request_limit_bytes(const struct connection *connection) {
	return missing_bytes(connection) != SIZE_MAX
		       ? connection->wanted_bytes
		       : connection_limit_bytes(server_of(connection)->settings);
}

// True once the unfinished request has its reservation.
static bool reserve(struct connection *connection) {
	struct budget *budget = &server_of(connection)->budget;
	struct holding *holding = &connection->holding;
	if (holding->reservation == RESERVATION_NONE) {
		enum request_kind kind =
			missing_bytes(connection) != SIZE_MAX ? REQUEST_VALUE : REQUEST_LINE;
		budget_request(budget, holding, kind, request_limit_bytes(connection));
		budget_grant(budget, copied_bytes(connection));
	}
	if (holding->reservation == RESERVATION_WAITING &&
	    can_finish_now(connection, missing_bytes(connection)))
		budget_grant_now(budget, holding);
	return holding->reservation == RESERVATION_GRANTED;
}

// A value that can arrive whole need not wait for others to finish.
static bool wait_for_memory(struct connection *connection) {
	stream_make_room(connection->descriptor, MIN(missing_bytes(connection), TURN_INPUT_BYTES));
	COUNT(connection->worker->thread.counters, buffer_waits);
	connection->worker->has_waiters = true;
	account(connection);
	return await(connection, EPOLL_CTL_MOD, NO_EVENTS);
}

// Memory for a long request doubles as its bytes arrive, whatever length it has announced.
static bool make_room(struct connection *connection, size_t limit_bytes) {
	struct backlog *input = &connection->input;
	return input->end < input->capacity ||
	       (backlog_length(input) < limit_bytes &&
		backlog_resize(input, MIN(2 * backlog_length(input), limit_bytes)));
}

static bool read_long_request(struct connection *connection) {
	struct backlog *input = &connection->input;
	size_t turn_end = input->end + TURN_INPUT_BYTES;
	do {
		size_t limit_bytes = request_limit_bytes(connection);
		if (backlog_length(input) < WORKER_READ_BYTES)
			limit_bytes = MIN(limit_bytes, WORKER_READ_BYTES);
		else if (!reserve(connection))
			return wait_for_memory(connection);
		if (!make_room(connection, limit_bytes))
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

static bool send_unsent(struct connection *connection) {
	struct buffer scratch = buffer_fixed(connection->worker->input, SEND_PIECE_BYTES);
	struct span piece = unsent_peek(&connection->output, scratch);
	ssize_t sent = piece.length > 0 ? transmit(connection, piece) : -1;
	if (sent < 0)
		return false;
	unsent_consume(&connection->output, (size_t)sent);
	note_activity(connection);
	return end_turn(connection);
}

static bool take_turn(struct connection *connection) {
	if (unsent_length(&connection->output) > 0)
		return send_unsent(connection);
	if (connection->status == SESSION_PAUSED)
		return run_backlog(connection, false);
	if (connection->status == SESSION_CLOSED)
		return false;
	if (backlog_length(&connection->input) > CARRY_LIMIT_BYTES)
		return read_long_request(connection);
	return read_and_run(connection);
}

static bool waits_for_memory(const struct connection *connection) {
	return atomic_load_explicit(&connection->events, memory_order_relaxed) == NO_EVENTS;
}

// The only event of a connection that waits is that it has been reset.
void connection_take_turn(struct connection *connection) {
	if (waits_for_memory(connection) || !take_turn(connection))
		connection_close(connection);
}

void connection_retry(struct connection *connection) {
	if (!waits_for_memory(connection))
		return;
	// The wait is ours, and is not held against the client.
	note_activity(connection);
	bool is_open = true;
	if (reserve(connection))
		is_open = read_long_request(connection);
	// Its client has given up, and may have deleted the key since.
	else if (stream_has_hung_up(connection->descriptor))
		is_open = run_backlog(connection, true);
	else
		connection->worker->has_waiters = true;
	if (!is_open)
		connection_close(connection);
}

// epoll reports room only once a third of the send buffer is free, which a slow reader may take a
// long time over. So this looks at the queue itself.
static bool has_stopped(struct connection *connection) {
	int before_bytes = connection->queued_bytes;
	ioctl(connection->descriptor, SIOCOUTQ, &connection->queued_bytes);
	if (connection->queued_bytes != before_bytes)
		note_activity(connection);
	return connection_idle_ms(connection) >= STALL_MS;
}

// An unfinished request can be refused with the stream still in step. Unread replies cannot.
void connection_check_stall(struct connection *connection) {
	bool has_memory = connection->holding.bytes + connection->holding.reserved_bytes > 0 ||
			  value_ref_has_copy(&connection->output.value);
	if (!has_stopped(connection) || !has_memory ||
	    !budget_grant(&server_of(connection)->budget, copied_bytes(connection)))
		return;
	if (atomic_load_explicit(&connection->events, memory_order_relaxed) == EPOLLOUT) {
		COUNT(connection->worker->thread.counters, buffer_kicks);
		// The kernel drops its own copy of them too, and resets the connection.
		struct linger none = {.l_onoff = true};
		setsockopt(connection->descriptor, SOL_SOCKET, SO_LINGER, &none, sizeof(none));
	} else if (run_backlog(connection, true)) {
		return;
	}
	connection_close(connection);
}

struct suspended_connection *connection_suspend(struct connection *connection) {
	struct suspended_connection *suspended = suspended_create(connection->descriptor);
	if (suspended == NULL) {
		connection_close(connection);
		return NULL;
	}
	struct cache_worker *cache_worker = connection->worker->thread.cache_worker;
	cache_worker_begin(cache_worker);
	suspended->session = session_suspend(connection->session, &suspended->input_start,
					     &suspended->output_end);
	cache_worker_end(cache_worker);
	suspended->input = connection->input;
	suspended->output = connection->output;
	connection->input = (struct backlog){0};
	connection->output = (struct unsent){0};
	destroy(connection);
	return suspended;
}

void connection_resume(struct worker *worker, struct suspended_connection *suspended) {
	struct connection *connection = create(worker, suspended->descriptor);
	suspended->descriptor = -1;
	if (connection == NULL)
		return;
	session_resume(connection->session, &suspended->session);
	connection->input = suspended->input;
	connection->output = suspended->output;
	suspended->input = (struct backlog){0};
	suspended->output = (struct unsent){0};
	// The session's first run finds out what the input holds.
	connection->status = SESSION_PAUSED;
	if (!end_turn(connection))
		connection_close(connection);
}
