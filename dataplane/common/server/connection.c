// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// take_turn() chooses what a turn does. It, and the steps of a turn that it calls, return false if
// the connection must be closed.

#include "common/server/connection.h"

#include "common/base/assertions.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/server/request_latency.h"
#include "common/server/stream_socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

// A read takes this much, unless it is for the rest of a value.
#define READ_BYTES (64 * KIBIBYTE)
// The worker's input buffer holds one read, and the rest of a value of a mebibyte.
#define INPUT_BUFFER_BYTES (MEBIBYTE + 2 * READ_BYTES)
#define TURN_INPUT_BYTES (4 * MEBIBYTE)
// An unfinished request up to this long is copied to the worker's buffer, to be continued there.
#define CARRY_LIMIT_BYTES (READ_BYTES / 4)
// A worker's output buffer that has grown past this is freed.
#define KEPT_OUTPUT_BYTES (2 * MEBIBYTE)
// One send takes at most this many pieces: the chunks of a referenced value, and text around it.
#define SEND_PIECES 512
// A connection that has moved no byte for this long has stalled. TCP retransmits several times
// within it, so a lost packet is not taken for a stall.
#define STALL_MS 5000
// Asks epoll for nothing. It reports a hang-up all the same, but this way only once.
#define NO_EVENTS EPOLLONESHOT

bool connection_set_open(struct connection_set *set) {
	pthread_mutex_init(&set->lock, NULL);
	TAILQ_INIT(&set->woken);
	set->input = malloc(INPUT_BUFFER_BYTES);
	set->output = buffer_growing(set->front->output_limit_bytes);
	set->epoll = epoll_create1(EPOLL_CLOEXEC);
	return set->input != NULL && set->epoll >= 0;
}

void connection_set_close(struct connection_set *set) {
	ASSERT(LIST_EMPTY(&set->all) && LIST_EMPTY(&set->buffering));
	if (set->epoll >= 0)
		close(set->epoll);
	free(set->input);
	buffer_free(&set->output);
}

static struct front_end *front_of(const struct connection *connection) {
	return connection->set->front;
}

static bool has_tls(const struct connection *connection) {
	return UNLIKELY(connection->admission.tls != NULL);
}

uint64_t connection_idle_ms(const struct connection *connection) {
	uint64_t active_ms = atomic_load_explicit(&connection->active_ms, memory_order_relaxed);
	uint64_t current_ms = clock_steady_ms();
	return current_ms - MIN(active_ms, current_ms);
}

// Returns the time, on the steady clock.
static uint64_t note_activity(struct connection *connection) {
	uint64_t now_ns = clock_steady_ns();
	atomic_store_explicit(&connection->active_ms, now_ns / 1000000, memory_order_relaxed);
	return now_ns;
}

static bool wait_for_events(struct connection *connection, int operation, uint32_t events) {
	atomic_store_explicit(&connection->events, events, memory_order_relaxed);
	struct epoll_event event = {events, {.ptr = connection}};
	return epoll_ctl(connection->set->epoll, operation, connection->descriptor, &event) == 0;
}

// Brings the budget, and the set's list of buffering connections, in line with the memory that the
// connection has. A reservation ends once the long request has left the input buffer, and covers
// that buffer until then.
static void update_account(struct connection *connection) {
	struct budget *budget = &front_of(connection)->budget;
	struct budget_account *account = &connection->account;
	size_t input_bytes = connection->input.bytes.capacity;
	if (input_bytes < READ_BYTES)
		budget_release(budget, account);
	if (account->grant == GRANT_GIVEN)
		input_bytes = 0;
	size_t tls_bytes = has_tls(connection) ? tls_held_bytes(connection->admission.tls) : 0;
	budget_charge(budget, account,
		      input_bytes + connection->output.text.bytes.capacity + tls_bytes);
	bool is_buffering = account->bytes + account->reserved_bytes > 0 ||
			    connection->output.value != NULL || connection->awaits_whole_value ||
			    admission_is_pending(&connection->admission);
	if (is_buffering && !connection->is_buffering)
		LIST_INSERT_HEAD(&connection->set->buffering, connection, buffering_link);
	else if (!is_buffering && connection->is_buffering)
		LIST_REMOVE(connection, buffering_link);
	connection->is_buffering = is_buffering;
}

struct connection *connection_open(struct connection_set *set, int descriptor) {
	ASSERT(work_is_begun(set->work_lock));
	struct front_end *front = set->front;
	struct connection *connection = malloc(sizeof(*connection));
	if (connection == NULL) {
		front->connection_count--;
		close(descriptor);
		return NULL;
	}
	*connection = (struct connection){
		.set = set,
		.descriptor = descriptor,
		.status = SESSION_NEEDS_INPUT,
		.noticed_ns = clock_steady_ns(),
	};
	connection->session = front->session_kind->create(set->service, connection);
	note_activity(connection);
	pthread_mutex_lock(&set->lock);
	LIST_INSERT_HEAD(&set->all, connection, link);
	pthread_mutex_unlock(&set->lock);
	COUNT(set->counters, total_connections);
	if (front->settings->verbosity > 1)
		log_info("connection %d from %s opened", descriptor,
			 socket_peer_text(descriptor).text);
	if (connection->session != NULL &&
	    admission_begin(&connection->admission, front, descriptor) &&
	    wait_for_events(connection, EPOLL_CTL_ADD, EPOLLIN)) {
		if (admission_is_pending(&connection->admission))
			update_account(connection);
		return connection;
	}
	connection_close(connection);
	return NULL;
}

// Undoes await_whole_value(). False if there was nothing to undo.
static bool stop_awaiting_value(struct connection *connection) {
	if (LIKELY(!connection->awaits_whole_value))
		return false;
	socket_set_low_water(connection->descriptor, 1);
	connection->awaits_whole_value = false;
	return true;
}

void connection_detach(struct connection *connection) {
	ASSERT(work_is_begun(connection->set->work_lock));
	stop_awaiting_value(connection); // the socket may go on in another process
	pthread_mutex_lock(&connection->set->lock);
	LIST_REMOVE(connection, link);
	pthread_mutex_unlock(&connection->set->lock);
	byte_queue_free(&connection->input);
	send_queue_clear(&connection->output);
	admission_end(&connection->admission);
	update_account(connection);
	ASSERT(!connection->is_buffering && connection->account.grant == GRANT_NONE);
	if (connection->session != NULL)
		front_of(connection)->session_kind->destroy(connection->session);
	if (connection->is_woken)
		TAILQ_REMOVE(&connection->set->woken, connection, woken_link);
	ASSERT(front_of(connection)->connection_count > 0);
	front_of(connection)->connection_count--;
	free(connection);
}

void connection_close(struct connection *connection) {
	int descriptor = connection->descriptor;
	if (front_of(connection)->settings->verbosity > 1)
		log_info("connection %d from %s closed", descriptor,
			 socket_peer_text(descriptor).text);
	admission_report_fault(&connection->admission, descriptor, connection->set->counters);
	connection_detach(connection);
	close(descriptor);
}

// This and account_for_send() return the number of bytes, which is 0 if the socket would block, or
// -1 once the connection has ended.
static ssize_t receive(struct connection *connection, char *target, size_t capacity) {
	ssize_t count = tls_or_plain_receive(connection->admission.tls, connection->descriptor,
					     target, capacity);
	if (count < 0 && errno == EAGAIN)
		return 0;
	if (count < 0)
		connection->close_reason = CLOSE_ERROR;
	if (count <= 0)
		return -1;
	COUNT_MANY(connection->set->counters, bytes_read, (size_t)count);
	return count;
}

// `count` is what a call that was to send `length` bytes has just returned.
static ssize_t account_for_send(struct connection *connection, ssize_t count, size_t length) {
	if (count < 0 && errno == EAGAIN)
		return 0;
	if (count < 0) {
		connection->close_reason = CLOSE_ERROR;
		connection->discarded_bytes += length;
		bool goes_on =
			connection->discarded_bytes <= front_of(connection)->discard_limit_bytes;
		return goes_on ? (ssize_t)length : -1;
	}
	COUNT_MANY(connection->set->counters, bytes_written, (size_t)count);
	return count;
}

static ssize_t send_pieces(struct connection *connection, struct iovec *pieces, size_t count) {
	if (has_tls(connection))
		return tls_send_pieces(connection->admission.tls, pieces, count);
	return sendmsg(connection->descriptor,
		       &(struct msghdr){.msg_iov = pieces, .msg_iovlen = count}, MSG_NOSIGNAL);
}

// The socket never blocks, so no client can make us keep a borrowed value.
static bool send_from_queue(struct connection *connection) {
	struct send_queue *queue = &connection->output;
	struct iovec pieces[SEND_PIECES];
	size_t count = send_queue_borrow(queue, connection->session, pieces, SEND_PIECES);
	ssize_t sent = -1;
	if (count > 0)
		sent = account_for_send(connection, send_pieces(connection, pieces, count),
					pieces_length(pieces, count));
	send_queue_give_back(queue, connection->session);
	if (sent > 0)
		send_queue_consume(queue, (size_t)sent);
	return sent >= 0;
}

static bool send_or_queue(struct connection *connection, const struct buffer *output) {
	struct send_queue *queue = &connection->output;
	struct span bytes = buffer_span(output);
	if (UNLIKELY(output->gap_source != NULL))
		return send_queue_surround_value(queue, output) && send_from_queue(connection);
	if (UNLIKELY(send_queue_length(queue) > 0))
		return send_queue_append(queue, bytes);
	ssize_t sent = account_for_send(connection,
					tls_or_plain_send(connection->admission.tls,
							  connection->descriptor, bytes.data,
							  bytes.length),
					bytes.length);
	return sent >= 0 && ((size_t)sent == bytes.length ||
			     send_queue_append(queue, span_skip(bytes, (size_t)sent)));
}

// Sends the worker's output, and keeps what the socket will not take yet.
static bool send_output(struct connection *connection) {
	struct buffer *output = &connection->set->output;
	if (output->length == 0 && !output->overflowed)
		return true;
	bool is_intact = send_or_queue(connection, output) && !output->overflowed;
	buffer_truncate(output, 0);
	if (output->capacity > KEPT_OUTPUT_BYTES)
		buffer_free(output);
	return is_intact;
}

// No byte reaches the session until this has let the client in.
static size_t run_login(struct connection *connection, struct span input) {
	struct connection_set *set = connection->set;
	struct session_outcome outcome =
		admission_run(&connection->admission, set->front, connection->descriptor,
			      set->counters, input, &set->output);
	note_activity(connection);
	connection->status = outcome.status;
	connection->noticed_ns = set->woke_ns;
	return outcome.consumed_bytes;
}

// Runs the requests in `input`, or with `refuse` answers the unfinished one with an error. Returns
// how many bytes the session is done with.
static size_t run_session(struct connection *connection, struct span input, bool refuse) {
	if (admission_is_pending(&connection->admission))
		return run_login(connection, input);
	struct connection_set *set = connection->set;
	const struct session_kind *kind = set->front->session_kind;
	bool may_start = !set->starts_nothing && send_queue_length(&connection->output) == 0;
	struct session_turn turn = {TURN_OUTPUT_BYTES,
				    may_start ? set->front->settings->turn_requests : 0};
	if (connection->status == SESSION_NEEDS_INPUT)
		connection->noticed_ns = set->woke_ns;
	struct request_counts before = request_counts_of(set->counters);
	struct session_outcome outcome =
		refuse ? kind->refuse(connection->session, input, &set->output)
		       : kind->run(connection->session, input, &set->output, turn);
	uint64_t now_ns = note_activity(connection);
	request_latency_record(set->counters, before, now_ns - connection->noticed_ns);
	connection->status = outcome.status;
	connection->wanted_bytes = outcome.wanted_bytes;
	if (refuse)
		COUNT(set->counters, buffer_refusals);
	if (outcome.status == SESSION_PAUSED)
		COUNT(set->counters, conn_yields);
	return outcome.consumed_bytes;
}

static uint32_t events_of(const struct connection *connection) {
	return atomic_load_explicit(&connection->events, memory_order_relaxed);
}

// Input that TLS has already taken from the socket raises no EPOLLIN, so EPOLLOUT stands in for it.
static uint32_t tls_input_events(const struct tls *tls) {
	if (tls_wants_write(tls))
		return EPOLLOUT;
	return tls_has_input(tls) ? EPOLLIN | EPOLLOUT : EPOLLIN;
}

// A paused session waits for EPOLLOUT even with nothing to send. That event comes at once, but
// after those of the worker's other connections. A waiting session leaves EPOLLIN armed until it
// fires, so that a client which waits for each reply costs no epoll_ctl().
static uint32_t next_events(const struct connection *connection) {
	if (connection->status == SESSION_PAUSED || send_queue_length(&connection->output) > 0)
		return EPOLLOUT;
	if (has_tls(connection) && connection->status == SESSION_NEEDS_INPUT)
		return tls_input_events(connection->admission.tls);
	return connection->status == SESSION_WAITING && events_of(connection) == NO_EVENTS
		       ? NO_EVENTS
		       : EPOLLIN;
}

static bool change_events(struct connection *connection, uint32_t events) {
	return events == events_of(connection) ||
	       wait_for_events(connection, EPOLL_CTL_MOD, events);
}

// Charges for what the turn has left over, and chooses the event that starts the next one.
static bool end_turn(struct connection *connection) {
	if (connection->status == SESSION_CLOSED)
		byte_queue_free(&connection->input);
	update_account(connection);
	if (connection->status == SESSION_CLOSED && send_queue_length(&connection->output) == 0)
		return false;
	return change_events(connection, next_events(connection));
}

static bool run_buffered_input(struct connection *connection, bool refuse) {
	struct byte_queue *input = &connection->input;
	byte_queue_consume(input, run_session(connection, byte_queue_span(input), refuse));
	// The first bytes of the next request must not keep the large buffer of the one before it.
	if (byte_queue_length(input) == 0)
		byte_queue_free(input);
	else if (connection->status == SESSION_NEEDS_INPUT && input->start > 0)
		byte_queue_resize(input, byte_queue_length(input));
	return send_output(connection) && end_turn(connection);
}

static size_t copied_bytes(const struct connection *connection) {
	return front_end_copied_bytes(front_of(connection));
}

bool connection_memory_is_short(const struct connection *connection) {
	const struct budget *budget = &front_of(connection)->budget;
	return budget->held_bytes + copied_bytes(connection) > budget->limit_bytes;
}

// A request whose missing bytes are all in the socket is over within its turn, and so needs no
// memory between turns. It still waits while slow readers' copies are over their limit, since a
// large write may add another. With TLS, the socket's count does not tell how many bytes are there.
static bool can_finish_now(const struct connection *connection, size_t missing_bytes) {
	return missing_bytes <= TURN_INPUT_BYTES && !has_tls(connection) &&
	       copied_bytes(connection) <= front_of(connection)->budget.copy_limit_bytes &&
	       socket_unread_bytes(connection->descriptor) >= missing_bytes;
}

// What has yet to arrive of a value that the worker's buffer can hold, if its request begins with
// `start_bytes` that came in one read. Otherwise 0.
static size_t rest_of_value_bytes(const struct connection *connection, size_t start_bytes) {
	bool fits = connection->status == SESSION_NEEDS_INPUT && start_bytes <= READ_BYTES &&
		    connection->wanted_bytes <= INPUT_BUFFER_BYTES - READ_BYTES;
	return fits ? connection->wanted_bytes - MIN(start_bytes, connection->wanted_bytes) : 0;
}

static bool rest_of_value_has_come(const struct connection *connection, size_t start_bytes) {
	size_t rest_bytes = rest_of_value_bytes(connection, start_bytes);
	return rest_bytes > 0 && can_finish_now(connection, rest_bytes);
}

// Reads the rest of a value behind its request's `start`, which lies in the worker's buffer, and
// runs the request. That saves an allocation and a copy. Returns the input left over.
static struct span finish_value(struct connection *connection, struct span start) {
	char *end = (char *)start.data + start.length;
	// If the connection has ended, the next turn finds that out.
	ssize_t count = receive(connection, end, connection->wanted_bytes - start.length);
	struct span input = {start.data, start.length + (size_t)MAX(count, 0)};
	return span_skip(input, run_session(connection, input, false));
}

// Lets the rest of a long value gather in the socket, so that it costs one wake-up and one read in
// place of one for every few packets. A slow client is not waited for in this way past the next
// connection_check_stall(), since its progress could not be seen.
static void await_whole_value(struct connection *connection) {
	size_t rest_bytes = rest_of_value_bytes(connection, byte_queue_length(&connection->input));
	if (LIKELY(rest_bytes <= CARRY_LIMIT_BYTES) || has_tls(connection))
		return;
	socket_set_low_water(connection->descriptor, rest_bytes);
	connection->awaits_whole_value = true;
}

static bool keep_input(struct connection *connection, struct span rest) {
	byte_queue_free(&connection->input);
	if (rest.length > 0 && !byte_queue_resize(&connection->input, rest.length))
		return false;
	buffer_append(&connection->input.bytes, rest);
	return true;
}

// Ends a turn in the worker's buffer, of which the session has left `rest`.
static bool end_shared_turn(struct connection *connection, struct span rest) {
	if (!send_output(connection) || !keep_input(connection, rest))
		return false;
	await_whole_value(connection);
	return end_turn(connection);
}

// The usual turn, in the worker's buffer.
static bool read_and_run(struct connection *connection) {
	struct span carried = byte_queue_span(&connection->input);
	char *buffer = connection->set->input;
	ssize_t count = receive(connection, buffer + carried.length, READ_BYTES - carried.length);
	if (count <= 0)
		return count == 0 && (!has_tls(connection) || end_turn(connection));
	memcpy(buffer, carried.data, carried.length);
	struct span input = {buffer, carried.length + (size_t)count};
	struct span rest = span_skip(input, run_session(connection, input, false));
	if (UNLIKELY(input.length == READ_BYTES) && rest_of_value_has_come(connection, rest.length))
		rest = finish_value(connection, rest);
	return end_shared_turn(connection, rest);
}

// The turn that await_whole_value() has waited for.
static bool read_whole_value(struct connection *connection) {
	struct span carried = byte_queue_span(&connection->input);
	struct span start = {memcpy(connection->set->input, carried.data, carried.length),
			     carried.length};
	return end_shared_turn(connection, finish_value(connection, start));
}

// What has yet to arrive of the unfinished request. SIZE_MAX for a line, whose length is not known.
static size_t missing_bytes(const struct connection *connection) {
	size_t length = byte_queue_length(&connection->input);
	return connection->wanted_bytes > length ? connection->wanted_bytes - length : SIZE_MAX;
}

// The length of the unfinished request, or else the most that it can be.
static size_t request_limit_bytes(const struct connection *connection) {
	return missing_bytes(connection) != SIZE_MAX
		       ? connection->wanted_bytes
		       : front_of(connection)->value_limit_bytes + LONG_LINE_BYTES;
}

// True once the unfinished request has its grant.
static bool reserve(struct connection *connection) {
	struct budget *budget = &front_of(connection)->budget;
	struct budget_account *account = &connection->account;
	if (account->grant == GRANT_NONE) {
		enum request_kind kind =
			missing_bytes(connection) != SIZE_MAX ? REQUEST_VALUE : REQUEST_LINE;
		budget_request(budget, account, kind, request_limit_bytes(connection));
		budget_grant(budget, copied_bytes(connection));
	}
	if (account->grant == GRANT_WAITING &&
	    can_finish_now(connection, missing_bytes(connection)))
		budget_grant_now(budget, account);
	return account->grant == GRANT_GIVEN;
}

// The socket's buffer is enlarged because a value that has arrived there whole need not wait for
// the budget; see can_finish_now(). The kernel lets it hold about 3 MB.
static bool wait_for_memory(struct connection *connection) {
	socket_grow_receive_buffer(connection->descriptor,
				   MIN(missing_bytes(connection), TURN_INPUT_BYTES));
	COUNT(connection->set->counters, buffer_waits);
	connection->set->has_waiters = true;
	update_account(connection);
	return wait_for_events(connection, EPOLL_CTL_MOD, NO_EVENTS);
}

// False if the input buffer is full and cannot grow. It doubles as bytes arrive, whatever length
// the request has announced, so that a client cannot take memory by merely announcing a value.
static bool grow_input(struct byte_queue *input, size_t limit_bytes) {
	size_t length = byte_queue_length(input);
	return input->bytes.length < input->bytes.capacity ||
	       (length < limit_bytes && byte_queue_resize(input, MIN(2 * length, limit_bytes)));
}

// The turn of a request that is too long to be copied to the worker's buffer each time. It is read
// into the connection's own buffer, which needs a grant to grow past READ_BYTES.
static bool read_long_request(struct connection *connection) {
	struct buffer *bytes = &connection->input.bytes;
	size_t turn_end = bytes->length + TURN_INPUT_BYTES;
	do {
		size_t limit_bytes = request_limit_bytes(connection);
		if (byte_queue_length(&connection->input) < READ_BYTES)
			limit_bytes = MIN(limit_bytes, READ_BYTES);
		else if (!reserve(connection))
			return wait_for_memory(connection);
		if (!grow_input(&connection->input, limit_bytes))
			return run_buffered_input(connection, true);
		ssize_t count = receive(connection, bytes->data + bytes->length,
					MIN(bytes->capacity, turn_end) - bytes->length);
		if (count < 0)
			return false;
		bytes->length += (size_t)count;
	} while (bytes->length == bytes->capacity &&
		 bytes->length < MIN(connection->wanted_bytes, turn_end));
	return run_buffered_input(connection, false);
}

static bool send_queued(struct connection *connection) {
	note_activity(connection);
	return send_from_queue(connection) && end_turn(connection);
}

static bool shake_hands(struct connection *connection) {
	note_activity(connection);
	connection->status = SESSION_NEEDS_INPUT;
	if (admission_shake_hands(&connection->admission, connection->set->counters))
		return end_turn(connection);
	connection->close_reason = CLOSE_ERROR;
	return false;
}

static bool take_turn(struct connection *connection) {
	if (admission_needs_handshake(&connection->admission))
		return shake_hands(connection);
	if (send_queue_length(&connection->output) > 0)
		return send_queued(connection);
	if (connection->status == SESSION_WAITING)
		return change_events(connection, NO_EVENTS);
	if (connection->status == SESSION_PAUSED)
		return run_buffered_input(connection, false);
	if (connection->status == SESSION_CLOSED)
		return false;
	if (stop_awaiting_value(connection) &&
	    rest_of_value_has_come(connection, byte_queue_length(&connection->input)))
		return read_whole_value(connection);
	if (byte_queue_length(&connection->input) > CARRY_LIMIT_BYTES)
		return read_long_request(connection);
	return read_and_run(connection);
}

static bool waits_for_memory(const struct connection *connection) {
	return events_of(connection) == NO_EVENTS && connection->status != SESSION_WAITING;
}

// A connection that waits for memory asks for no event, so epoll reports it only if it was reset.
void connection_take_turn(struct connection *connection) {
	ASSERT(work_is_begun(connection->set->work_lock));
	ASSERT(connection->set->output.length == 0); // or this client would get another's replies
	if (waits_for_memory(connection) || !take_turn(connection))
		connection_close(connection);
}

void connection_wake(struct connection *connection) {
	if (!connection->is_woken)
		TAILQ_INSERT_TAIL(&connection->set->woken, connection, woken_link);
	connection->is_woken = true;
}

void connection_set_run_woken(struct connection_set *set) {
	ASSERT(work_is_begun(set->work_lock));
	for (struct connection *connection; (connection = TAILQ_FIRST(&set->woken)) != NULL;) {
		TAILQ_REMOVE(&set->woken, connection, woken_link);
		connection->is_woken = false;
		if (connection->status == SESSION_WAITING && !run_buffered_input(connection, false))
			connection_close(connection);
	}
}

void connection_retry(struct connection *connection) {
	if (!waits_for_memory(connection))
		return;
	ASSERT(connection->account.grant != GRANT_NONE);
	// We are making the client wait, so the time must not count as idle or as a stall.
	note_activity(connection);
	bool is_open = true;
	if (reserve(connection))
		is_open = read_long_request(connection);
	// A client that gave up may have deleted the key since, which this write would undo.
	else if (socket_peer_has_closed(connection->descriptor))
		is_open = run_buffered_input(connection, true);
	else
		connection->set->has_waiters = true;
	if (!is_open)
		connection_close(connection);
}

// epoll reports a socket as writable only once a third of its send buffer is free, which can take a
// slow reader a long time. So that it is not taken for stalled, this watches the kernel's queue.
static bool has_stalled(struct connection *connection) {
	int before_bytes = connection->queued_bytes;
	ioctl(connection->descriptor, SIOCOUTQ, &connection->queued_bytes);
	if (connection->queued_bytes != before_bytes)
		note_activity(connection);
	return connection_idle_ms(connection) >= STALL_MS;
}

// An unfinished request can be refused with an error, and the connection goes on. Unread replies
// cannot be dropped without corrupting the stream, so that connection is closed. So is one whose
// memory is a handshake's, a login's or a part of a TLS record.
void connection_check_stall(struct connection *connection) {
	if (admission_is_overdue(&connection->admission)) {
		COUNT(connection->set->counters, login_timeouts);
		connection->close_reason = CLOSE_IDLE_TIMEOUT;
		return connection_close(connection);
	}
	if (stop_awaiting_value(connection))
		return update_account(connection);
	struct queued_value *value = connection->output.value;
	bool has_memory = connection->account.bytes + connection->account.reserved_bytes > 0 ||
			  (value != NULL && value->has_copy(value));
	if (connection->status == SESSION_WAITING || !has_stalled(connection) || !has_memory ||
	    !budget_grant(&front_of(connection)->budget, copied_bytes(connection)))
		return;
	if (events_of(connection) == EPOLLOUT || admission_is_pending(&connection->admission) ||
	    byte_queue_length(&connection->input) == 0) {
		COUNT(connection->set->counters, buffer_kicks);
		connection->close_reason = CLOSE_ERROR;
		// With no time to linger, the kernel frees the replies in its own buffer too.
		struct linger none = {.l_onoff = true};
		setsockopt(connection->descriptor, SOL_SOCKET, SO_LINGER, &none, sizeof(none));
	} else if (run_buffered_input(connection, true)) {
		return;
	}
	connection_close(connection);
}

void connection_resume(struct connection *connection) {
	// As if paused, its first turn runs the buffered input without waiting for more.
	connection->status = SESSION_PAUSED;
	if (!end_turn(connection))
		connection_close(connection);
}
