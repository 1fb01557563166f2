// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/udp_gets.h"

#include "common/base/assertions.h"
#include "common/base/clock.h"
#include "libmemlane/transport/udp_request.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define BURST 32
// A socket's first request id is the clock modulo this, a prime since a clock may move in steps.
#define FIRST_IDS 32749
// Twice the most requests that can be outstanding, so that a free slot is always near.
#define SLOTS (2 * WINDOW_LIMIT_KEYS)
// The kernel trims this to net.core.rmem_max.
#define RECEIVE_QUEUE_BYTES (4 * MEBIBYTE)
// Bursts to read at one event. That is more than the queue holds, so only a flood reaches it.
#define RECEIVE_LIMIT (16384 / BURST)
// A server that answers TCP but not UDP is read over TCP for this many probe intervals.
#define SILENT_UDP_INTERVALS 10

// A request that has had no answer for this part of udp-timeout-ms is probably lost.
#define SUSPECT_SHARE 10

#define WINDOW_FIRST_KEYS 64
#define WINDOW_LEAST_KEYS 8
// For each window's worth of answers.
#define WINDOW_GROWTH_KEYS 2

// How many keys may be outstanding over UDP, to all servers together. Replies that arrive at once
// overflow a switch or the socket, so the window grows slowly and is halved on loss.
struct window {
	bool adapts;
	uint64_t limit, size, outstanding;
	uint64_t answered; // since it last grew
	bool was_full; // since it last grew
	uint64_t shrinks;
};

struct burst {
	struct mmsghdr headers[BURST];
	struct iovec vectors[BURST];
	union socket_address addresses[BURST];
	char bytes[BURST][DATAGRAM_LIMIT_BYTES];
};

TAILQ_HEAD(request_list, udp_request);

struct udp_gets {
	sa_family_t family;
	// No request id is used twice from one port, so a delayed reply cannot pass for another
	// request's. When the ids run out we open a new socket, and keep the previous one for the
	// replies that are still due.
	int socket, previous_socket;
	uint32_t next_id;
	struct window window;
	struct request_list requests; // the oldest first
	struct udp_request *slots[SLOTS]; // by id
	struct burst burst;
};

static bool window_admits(struct window *window, uint64_t keys) {
	bool fits = window->outstanding + keys <= window->size;
	window->was_full |= !fits;
	return fits;
}

// The window grows only while it is full. Otherwise a light load would let it grow to a size that
// the network has never been shown to carry.
static void window_note_answer(struct window *window, uint64_t keys) {
	window->answered += window->was_full ? keys : 0;
	if (window->answered < window->size)
		return;
	window->size = MIN(window->size + WINDOW_GROWTH_KEYS, window->limit);
	window->answered = 0;
	window->was_full = false;
}

// `shrinks` is the window's count as the lost request left. If the window has shrunk since, the
// loss is part of the same burst, and must not halve it again.
static void window_note_loss(struct window *window, uint64_t shrinks) {
	if (!window->adapts || shrinks != window->shrinks)
		return;
	window->size = MAX(window->size / 2, MIN(WINDOW_LEAST_KEYS, window->limit));
	window->answered = 0;
	window->shrinks++;
}

static void close_socket(const struct transport *transport, int socket) {
	if (socket < 0)
		return;
	epoll_ctl(transport->epoll, EPOLL_CTL_DEL, socket, NULL);
	close(socket);
}

static int renew_socket(struct transport *transport) {
	struct udp_gets *udp = transport->udp;
	int fresh = socket(udp->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct epoll_event event = {EPOLLIN, {.u64 = EVENT_UDP + (uint64_t)fresh}};
	if (fresh < 0 || epoll_ctl(transport->epoll, EPOLL_CTL_ADD, fresh, &event) < 0) {
		int code = errno;
		close_socket(transport, fresh);
		return -code;
	}
	setsockopt(fresh, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_QUEUE_BYTES}, sizeof(int));
	setsockopt(fresh, IPPROTO_IP, IP_RECVERR, &(int){1}, sizeof(int));
	if (udp->family == AF_INET6) {
		setsockopt(fresh, IPPROTO_IPV6, IPV6_RECVERR, &(int){1}, sizeof(int));
		setsockopt(fresh, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
	}
	close_socket(transport, udp->previous_socket);
	udp->previous_socket = udp->socket;
	udp->socket = fresh;
	// Another client may have had this port a moment ago, with replies still to come, so the
	// ids must not always start at the same number.
	udp->next_id = (uint32_t)(clock_steady_ns() % FIRST_IDS);
	return 0;
}

int udp_gets_open(struct transport *transport, struct error *error) {
	struct udp_gets *udp = transport->udp = calloc(1, sizeof(*udp));
	if (udp == NULL)
		return out_of_memory(error);
	udp->socket = udp->previous_socket = -1;
	bool adapts = transport->settings.window;
	uint64_t limit = transport->settings.window_keys;
	udp->window = (struct window){adapts, limit,
				      .size = adapts ? MIN(WINDOW_FIRST_KEYS, limit) : limit};
	transport->counters.window_keys = udp->window.size;
	TAILQ_INIT(&udp->requests);
	udp->family = AF_INET;
	for (size_t i = 0; i < transport->server_count; i++)
		if (transport->servers[i].endpoint->address.any.sa_family == AF_INET6)
			udp->family = AF_INET6;
	int status = renew_socket(transport);
	return status < 0
		       ? error_set(error, status, "cannot make a UDP socket: %s", strerror(-status))
		       : 0;
}

static void end_request(struct transport *transport, struct udp_request *request) {
	struct udp_gets *udp = transport->udp;
	TAILQ_REMOVE(&udp->requests, request, link);
	udp->slots[request->id % SLOTS] = NULL;
	DEBUG_ASSERT(udp->window.outstanding >= request->key_count);
	udp->window.outstanding -= request->key_count;
	transport->counters.window_keys = udp->window.size;
	transport->has_work |= !TAILQ_EMPTY(&transport->udp_waiting);
	free(request->message);
	free(request);
}

void udp_gets_close(struct transport *transport) {
	struct udp_gets *udp = transport->udp;
	if (udp == NULL)
		return;
	for (size_t i = 0; i < SLOTS; i++)
		if (udp->slots[i] != NULL)
			end_request(transport, udp->slots[i]);
	close_socket(transport, udp->socket);
	close_socket(transport, udp->previous_socket);
	free(udp);
}

static void burst_prepare(struct burst *burst, size_t index, size_t length) {
	burst->vectors[index] = (struct iovec){burst->bytes[index], length};
	burst->headers[index].msg_hdr = (struct msghdr){
		.msg_name = &burst->addresses[index],
		.msg_namelen = sizeof(burst->addresses[index]),
		.msg_iov = &burst->vectors[index],
		.msg_iovlen = 1,
	};
}

// Composes the request in place `index` of the burst.
static void start_request(struct transport *transport, struct udp_request *request,
			  size_t key_limit, size_t index) {
	struct udp_gets *udp = transport->udp;
	struct burst *burst = &udp->burst;
	struct server *server = request->server;
	struct buffer text =
		buffer_fixed(burst->bytes[index] + DATAGRAM_HEADER_BYTES, DATAGRAM_BODY_BYTES);
	udp_request_compose(request, key_limit, &text);
	if (server->udp_queue_length > 0) {
		TAILQ_REMOVE(&transport->udp_waiting, server, udp_link);
		TAILQ_INSERT_TAIL(&transport->udp_waiting, server, udp_link);
	}

	request->socket = udp->socket;
	request->id = (uint16_t)udp->next_id++;
	request->deadline_ms = transport->now_ms + transport->settings.udp_timeout_ms + 1;
	request->window_shrinks = udp->window.shrinks;
	udp->window.outstanding += request->key_count;
	DEBUG_ASSERT(udp->slots[request->id % SLOTS] == NULL);
	udp->slots[request->id % SLOTS] = request;
	TAILQ_INSERT_TAIL(&udp->requests, request, link);
	transport->counters.udp_requests++;
	server->counters.udp_requests++;
	transport->counters.udp_keys += request->key_count;

	datagram_header_write(burst->bytes[index], (struct datagram_header){request->id, 0, 1});
	const union socket_address *address = &server->endpoint->address;
	burst->addresses[index] =
		udp->family == AF_INET6 ? socket_address_widen(address) : *address;
	burst_prepare(burst, index, DATAGRAM_HEADER_BYTES + text.length);
}

static void move_queue_to_tcp(struct server *server) {
	server->transport->counters.udp_keys_to_tcp += server->udp_queue_length;
	server_take_udp_queue(server, &server->stream.unsent);
	server_activate(server);
}

// Moves on to an id whose slot is free. False if this socket has none left.
static bool find_id(struct udp_gets *udp) {
	while (udp->slots[udp->next_id % SLOTS] != NULL)
		udp->next_id++;
	return udp->next_id <= UINT16_MAX;
}

// Sending gets that nobody waits for any more would fill the window, and hold up the gets behind
// them until those timed out too.
static bool drop_overdue_get(struct server *server) {
	struct command *command = TAILQ_FIRST(&server->udp_queue);
	if (!command_is_overdue(command, server->transport->now_ms))
		return false;
	server_pop_udp_queue(server);
	command->done(command, &(struct answer){.status = MEMLANE_TIMED_OUT});
	return true;
}

// A request waits until the window has space for all its keys. If it took whatever space is free,
// each small answer would release a small request, until all had one key.
static size_t burst_fill(struct transport *transport, struct udp_request *requests[BURST]) {
	struct udp_gets *udp = transport->udp;
	size_t count = 0;
	for (struct server *server;
	     count < BURST && (server = TAILQ_FIRST(&transport->udp_waiting)) != NULL;) {
		if (drop_overdue_get(server))
			continue;
		size_t keys = MIN(MIN(server->udp_queue_length, transport->settings.udp_keys),
				  howmany(udp->window.size, 2));
		if (!window_admits(&udp->window, keys) || (count > 0 && !find_id(udp)))
			break;
		bool has_id = find_id(udp) || (renew_socket(transport) == 0 && find_id(udp));
		requests[count] = has_id ? malloc(sizeof(struct udp_request)) : NULL;
		if (requests[count] == NULL) {
			move_queue_to_tcp(server);
			continue;
		}
		*requests[count] = (struct udp_request){.server = server};
		start_request(transport, requests[count], keys, count);
		count++;
	}
	return count;
}

// A send also fails in order to report an ICMP error about an earlier datagram, so each datagram
// gets two tries.
static void burst_send(struct transport *transport, struct udp_request *requests[BURST],
		       size_t count) {
	struct udp_gets *udp = transport->udp;
	bool failed_before = false;
	for (size_t done = 0; done < count;) {
		int sent = sendmmsg(udp->socket, &udp->burst.headers[done],
				    (unsigned)(count - done), 0);
		if (sent <= 0 && failed_before) {
			udp_request_move_to_tcp(requests[done], strerror(errno));
			end_request(transport, requests[done]);
			sent = 1;
		}
		failed_before = sent <= 0;
		done += (size_t)MAX(sent, 0);
	}
}

// Lost requests keep their part of the window until they time out. With when-lost = tcp, the gets
// that wait behind them are better sent that way at once. This gives the time for that.
static uint64_t bypass_due_ms(const struct transport *transport) {
	const struct udp_request *oldest = TAILQ_FIRST(&transport->udp->requests);
	uint64_t timeout_ms = transport->settings.udp_timeout_ms;
	if (oldest == NULL || transport->settings.when_lost != LOSS_TCP ||
	    TAILQ_EMPTY(&transport->udp_waiting))
		return NEVER_MS;
	return oldest->deadline_ms - timeout_ms + timeout_ms / SUSPECT_SHARE;
}

void udp_gets_send(struct transport *transport) {
	struct udp_request *requests[BURST];
	for (size_t count; (count = burst_fill(transport, requests)) > 0;)
		burst_send(transport, requests, count);
	while (bypass_due_ms(transport) <= transport->polled_ms)
		move_queue_to_tcp(TAILQ_FIRST(&transport->udp_waiting));
}

static struct udp_request *find_request(const struct udp_gets *udp, int socket,
					const union socket_address *peer, struct span datagram) {
	if (datagram.length < DATAGRAM_HEADER_BYTES)
		return NULL;
	uint16_t id = datagram_header_read(datagram.data).request_id;
	struct udp_request *request = udp->slots[id % SLOTS];
	bool matches = request != NULL && request->id == id && request->socket == socket &&
		       socket_address_equal(peer, &request->server->endpoint->address);
	return matches ? request : NULL;
}

static void take_reply(struct transport *transport, struct udp_request *request,
		       struct span datagram) {
	udp_request_accept(request, datagram_header_read(datagram.data),
			   span_skip(datagram, DATAGRAM_HEADER_BYTES));
	if (!TAILQ_EMPTY(&request->commands))
		return;
	server_note_answer(request->server);
	server_note_udp_outcome(request->server, false);
	window_note_answer(&transport->udp->window, request->key_count);
	end_request(transport, request);
}

// An ICMP error or a truncated datagram has come. The server is dead, has UDP turned off, or sends
// longer datagrams than the protocol allows. Asking over TCP will tell which.
static void take_refusal(struct transport *transport, struct udp_request *refused) {
	struct server *server = refused->server;
	server->no_udp_until_ms = transport->now_ms + transport->settings.probe_interval_ms;
	// A host sends few ICMP errors a second, so the other requests may never get theirs.
	for (struct udp_request *next = TAILQ_FIRST(&transport->udp->requests); next != NULL;) {
		struct udp_request *request = next;
		next = TAILQ_NEXT(request, link);
		if (request->server == server) {
			udp_request_move_to_tcp(request, strerror(ECONNREFUSED));
			end_request(transport, request);
		}
	}
	move_queue_to_tcp(server);
}

// True if more may be waiting. With MSG_ERRQUEUE this reads copies of our own datagrams that drew
// an ICMP error, with the addresses that they went to, so those are matched to requests as replies
// are.
static bool burst_receive(struct transport *transport, int socket, int flags) {
	struct burst *burst = &transport->udp->burst;
	for (size_t i = 0; i < BURST; i++)
		burst_prepare(burst, i, sizeof(burst->bytes[i]));
	int count = recvmmsg(socket, burst->headers, BURST, flags, NULL);
	bool has_more = count == BURST || (count < 0 && errno != EAGAIN);
	for (int i = 0; i < count; i++) {
		struct span datagram = {burst->bytes[i], burst->headers[i].msg_len};
		struct udp_request *request =
			find_request(transport->udp, socket, &burst->addresses[i], datagram);
		if (request == NULL)
			transport->counters.udp_strays += flags == 0;
		else if (burst->headers[i].msg_hdr.msg_flags & (MSG_ERRQUEUE | MSG_TRUNC))
			take_refusal(transport, request);
		else
			take_reply(transport, request, datagram);
	}
	return has_more;
}

static void receive_all(struct transport *transport, int socket, int flags) {
	for (size_t i = 0; i < RECEIVE_LIMIT && burst_receive(transport, socket, flags); i++)
		continue;
}

void udp_gets_handle(struct transport *transport, int socket, uint32_t events) {
	receive_all(transport, socket, 0);
	if (events & EPOLLERR)
		receive_all(transport, socket, MSG_ERRQUEUE);
}

static void lose_request(struct transport *transport, struct udp_request *request) {
	static const struct answer lost = {.status = MEMLANE_LOST};
	struct server *server = request->server;
	bool retries = transport->settings.when_lost == LOSS_TCP;
	transport->counters.udp_requests_lost++;
	server->counters.udp_requests_lost++;
	window_note_loss(&transport->udp->window, request->window_shrinks);
	// A server that sent part of a reply is alive, so that loss does not count against it.
	if (!request->heard && (retries ? server_note_udp_outcome(server, true)
					: server_note_failure(server, "no answer over UDP")))
		server->no_udp_until_ms =
			transport->now_ms +
			SILENT_UDP_INTERVALS * transport->settings.probe_interval_ms;
	if (retries)
		udp_request_move_to_tcp(request, "no answer over UDP");
	for (struct command *command; (command = command_pop(&request->commands)) != NULL;)
		command->done(command, &lost);
	end_request(transport, request);
}

uint64_t udp_gets_due_ms(const struct transport *transport) {
	const struct udp_request *oldest = TAILQ_FIRST(&transport->udp->requests);
	return oldest != NULL ? MIN(oldest->deadline_ms, bypass_due_ms(transport)) : NEVER_MS;
}

void udp_gets_expire(struct transport *transport) {
	for (struct udp_request *next = TAILQ_FIRST(&transport->udp->requests);
	     next != NULL && next->deadline_ms <= transport->polled_ms;) {
		struct udp_request *request = next;
		next = TAILQ_NEXT(request, link);
		lose_request(transport, request);
	}
}
