// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Gets over UDP: one socket for all servers, so that one system call reaches them all.

#include "libmemlane/transport/flight.h"

#include "common/base/clock.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define BURST 32
#define FIRST_IDS 32749 // a prime, as a clock may move in steps
#define SLOTS (2 * WINDOW_LIMIT_KEYS)
// The kernel trims this to net.core.rmem_max.
#define RECEIVE_QUEUE_BYTES (4 * MEBIBYTE)
// More than that queue holds, so that only a flood can keep us reading.
#define RECEIVE_LIMIT (16384 / BURST)
// A server that answers TCP but not UDP is read over TCP for this many probe intervals.
#define SILENT_UDP_INTERVALS 10

struct burst {
	struct mmsghdr headers[BURST];
	struct iovec vectors[BURST];
	union socket_address addresses[BURST];
	char bytes[BURST][DATAGRAM_LIMIT_BYTES];
};

TAILQ_HEAD(flight_list, flight);

struct datagrams {
	sa_family_t family;
	// No request id is used twice from one port, so no late reply can pass for another's.
	int socket, previous_socket;
	uint32_t next_id;
	struct window window;
	struct server_list waiting; // those with gets, in turn
	struct flight_list flights; // the oldest first
	struct flight *slots[SLOTS]; // by id
	struct burst burst;
};

static void close_socket(const struct transport *transport, int socket) {
	if (socket < 0)
		return;
	epoll_ctl(transport->epoll, EPOLL_CTL_DEL, socket, NULL);
	close(socket);
}

static int renew_socket(struct transport *transport) {
	struct datagrams *datagrams = transport->datagrams;
	int fresh = socket(datagrams->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct epoll_event event = {EPOLLIN, {.u64 = EVENT_DATAGRAMS + (uint64_t)fresh}};
	if (fresh < 0 || epoll_ctl(transport->epoll, EPOLL_CTL_ADD, fresh, &event) < 0) {
		int code = errno;
		close_socket(transport, fresh);
		return -code;
	}
	setsockopt(fresh, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_QUEUE_BYTES}, sizeof(int));
	setsockopt(fresh, IPPROTO_IP, IP_RECVERR, &(int){1}, sizeof(int));
	if (datagrams->family == AF_INET6) {
		setsockopt(fresh, IPPROTO_IPV6, IPV6_RECVERR, &(int){1}, sizeof(int));
		setsockopt(fresh, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
	}
	close_socket(transport, datagrams->previous_socket);
	datagrams->previous_socket = datagrams->socket;
	datagrams->socket = fresh;
	// The port may have been another client's a moment ago, whose replies are still to come.
	datagrams->next_id = (uint32_t)(clock_steady_ns() % FIRST_IDS);
	return 0;
}

int datagrams_open(struct transport *transport, struct error *error) {
	struct datagrams *datagrams = transport->datagrams = calloc(1, sizeof(*datagrams));
	if (datagrams == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	datagrams->socket = datagrams->previous_socket = -1;
	datagrams->window =
		window_make(transport->settings.window, transport->settings.window_keys);
	transport->counters.window_keys = datagrams->window.size;
	TAILQ_INIT(&datagrams->waiting);
	TAILQ_INIT(&datagrams->flights);
	datagrams->family = AF_INET;
	for (size_t i = 0; i < transport->server_count; i++)
		if (transport->servers[i].endpoint->address.any.sa_family == AF_INET6)
			datagrams->family = AF_INET6;
	int status = renew_socket(transport);
	return status < 0
		       ? error_set(error, status, "cannot make a UDP socket: %s", strerror(-status))
		       : 0;
}

static void flight_end(struct transport *transport, struct flight *flight) {
	struct datagrams *datagrams = transport->datagrams;
	TAILQ_REMOVE(&datagrams->flights, flight, link);
	datagrams->slots[flight->id % SLOTS] = NULL;
	datagrams->window.outstanding -= flight->key_count;
	transport->counters.window_keys = datagrams->window.size;
	transport->has_work |= !TAILQ_EMPTY(&datagrams->waiting);
	free(flight->pieces);
	free(flight);
}

void datagrams_close(struct transport *transport) {
	struct datagrams *datagrams = transport->datagrams;
	if (datagrams == NULL)
		return;
	for (size_t i = 0; i < SLOTS; i++)
		if (datagrams->slots[i] != NULL)
			flight_end(transport, datagrams->slots[i]);
	close_socket(transport, datagrams->socket);
	close_socket(transport, datagrams->previous_socket);
	free(datagrams);
}

void datagrams_submit(struct server *server, struct command *command) {
	if (server->get_count++ == 0)
		TAILQ_INSERT_TAIL(&server->transport->datagrams->waiting, server, gets_link);
	TAILQ_INSERT_TAIL(&server->gets, command, link);
	server->transport->has_work = true;
}

void datagrams_withdraw(struct server *server, struct command_list *commands) {
	if (server->get_count > 0)
		TAILQ_REMOVE(&server->transport->datagrams->waiting, server, gets_link);
	TAILQ_CONCAT(commands, &server->gets, link);
	server->get_count = 0;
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

static void flight_start(struct transport *transport, struct flight *flight, size_t key_limit,
			 size_t index) {
	struct datagrams *datagrams = transport->datagrams;
	struct burst *burst = &datagrams->burst;
	struct server *server = flight->server;
	struct buffer request =
		buffer_fixed(burst->bytes[index] + DATAGRAM_HEADER_BYTES, DATAGRAM_BODY_BYTES);
	flight_compose(flight, key_limit, &request);
	TAILQ_REMOVE(&datagrams->waiting, server, gets_link);
	if (server->get_count > 0)
		TAILQ_INSERT_TAIL(&datagrams->waiting, server, gets_link);

	flight->socket = datagrams->socket;
	flight->id = (uint16_t)datagrams->next_id++;
	flight->deadline_ms = transport->now_ms + transport->settings.udp_timeout_ms + 1;
	flight->window_shrinks = datagrams->window.shrinks;
	datagrams->window.outstanding += flight->key_count;
	datagrams->slots[flight->id % SLOTS] = flight;
	TAILQ_INSERT_TAIL(&datagrams->flights, flight, link);
	transport->counters.udp_requests++;
	transport->counters.udp_keys += flight->key_count;

	datagram_header_write(burst->bytes[index], (struct datagram_header){flight->id, 0, 1});
	const union socket_address *address = &server->endpoint->address;
	burst->addresses[index] =
		datagrams->family == AF_INET6 ? socket_address_widen(address) : *address;
	burst_prepare(burst, index, DATAGRAM_HEADER_BYTES + request.length);
}

static void turn_waiting_to_tcp(struct server *server) {
	server->transport->counters.udp_keys_to_tcp += server->get_count;
	datagrams_withdraw(server, &server->stream.unsent);
	server_activate(server);
}

// Moves on to an id whose slot is free. False if this socket has none left.
static bool find_id(struct datagrams *datagrams) {
	while (datagrams->slots[datagrams->next_id % SLOTS] != NULL)
		datagrams->next_id++;
	return datagrams->next_id <= UINT16_MAX;
}

// Gets that nobody waits for would keep the window from those behind them, until these too were
// late.
static bool drop_overdue_get(struct server *server) {
	struct command *command = TAILQ_FIRST(&server->gets);
	if (!command_is_overdue(command, server->transport->now_ms))
		return false;
	TAILQ_REMOVE(&server->gets, command, link);
	if (--server->get_count == 0)
		TAILQ_REMOVE(&server->transport->datagrams->waiting, server, gets_link);
	command->done(command, &(struct answer){.status = MEMLANE_TIMED_OUT});
	return true;
}

// A request waits until all its keys fit, or the window would crumble into requests of one key.
static size_t burst_fill(struct transport *transport, struct flight *flights[BURST]) {
	struct datagrams *datagrams = transport->datagrams;
	size_t count = 0;
	for (struct server *server;
	     count < BURST && (server = TAILQ_FIRST(&datagrams->waiting)) != NULL;) {
		if (drop_overdue_get(server))
			continue;
		size_t keys = MIN(MIN(server->get_count, transport->settings.udp_keys),
				  howmany(datagrams->window.size, 2));
		if (!window_admits(&datagrams->window, keys) || (count > 0 && !find_id(datagrams)))
			break;
		bool has_id =
			find_id(datagrams) || (renew_socket(transport) == 0 && find_id(datagrams));
		flights[count] = has_id ? malloc(sizeof(struct flight)) : NULL;
		if (flights[count] == NULL) {
			turn_waiting_to_tcp(server);
			continue;
		}
		*flights[count] = (struct flight){.server = server};
		flight_start(transport, flights[count], keys, count);
		count++;
	}
	return count;
}

// A send also fails to report an ICMP error about some earlier datagram, so each has two tries.
static void burst_send(struct transport *transport, struct flight *flights[BURST], size_t count) {
	struct datagrams *datagrams = transport->datagrams;
	bool failed_before = false;
	for (size_t done = 0; done < count;) {
		int sent = sendmmsg(datagrams->socket, &datagrams->burst.headers[done],
				    (unsigned)(count - done), 0);
		if (sent <= 0 && failed_before) {
			flight_turn_to_tcp(flights[done]);
			flight_end(transport, flights[done]);
			sent = 1;
		}
		failed_before = sent <= 0;
		done += (size_t)MAX(sent, 0);
	}
}

void datagrams_send(struct transport *transport) {
	struct flight *flights[BURST];
	for (size_t count; (count = burst_fill(transport, flights)) > 0;)
		burst_send(transport, flights, count);
}

static struct flight *flight_named(const struct datagrams *datagrams, int socket,
				   const union socket_address *peer, struct span datagram) {
	if (datagram.length < DATAGRAM_HEADER_BYTES)
		return NULL;
	uint16_t id = datagram_header_read(datagram.data).request_id;
	struct flight *flight = datagrams->slots[id % SLOTS];
	bool matches = flight != NULL && flight->id == id && flight->socket == socket &&
		       socket_address_equal(peer, &flight->server->endpoint->address);
	return matches ? flight : NULL;
}

static void take_reply(struct transport *transport, struct flight *flight, struct span datagram) {
	flight_accept(flight, datagram_header_read(datagram.data),
		      span_skip(datagram, DATAGRAM_HEADER_BYTES));
	if (!TAILQ_EMPTY(&flight->commands))
		return;
	server_note_answer(flight->server);
	window_note_answer(&transport->datagrams->window, flight->key_count);
	flight_end(transport, flight);
}

// The server is dead, has UDP turned off, or sends longer datagrams than the protocol's. TCP will
// tell which.
static void take_refusal(struct transport *transport, struct flight *refused) {
	struct server *server = refused->server;
	server->no_udp_until_ms = transport->now_ms + transport->settings.probe_interval_ms;
	// A host sends few ICMP errors a second, so this one speaks for the other requests too.
	for (struct flight *next = TAILQ_FIRST(&transport->datagrams->flights); next != NULL;) {
		struct flight *flight = next;
		next = TAILQ_NEXT(flight, link);
		if (flight->server == server) {
			flight_turn_to_tcp(flight);
			flight_end(transport, flight);
		}
	}
	turn_waiting_to_tcp(server);
}

// The error queue holds copies of our own datagrams, with the addresses that they went to.
// True if more may be waiting.
static bool burst_receive(struct transport *transport, int socket, int flags) {
	struct burst *burst = &transport->datagrams->burst;
	for (size_t i = 0; i < BURST; i++)
		burst_prepare(burst, i, sizeof(burst->bytes[i]));
	int count = recvmmsg(socket, burst->headers, BURST, flags, NULL);
	bool has_more = count == BURST || (count < 0 && errno != EAGAIN);
	for (int i = 0; i < count; i++) {
		struct span datagram = {burst->bytes[i], burst->headers[i].msg_len};
		struct flight *flight =
			flight_named(transport->datagrams, socket, &burst->addresses[i], datagram);
		if (flight == NULL)
			transport->counters.udp_strays += flags == 0;
		else if (burst->headers[i].msg_hdr.msg_flags & (MSG_ERRQUEUE | MSG_TRUNC))
			take_refusal(transport, flight);
		else
			take_reply(transport, flight, datagram);
	}
	return has_more;
}

void datagrams_handle(struct transport *transport, int socket, uint32_t events) {
	for (size_t i = 0; i < RECEIVE_LIMIT && burst_receive(transport, socket, 0); i++)
		continue;
	for (size_t i = 0; (events & EPOLLERR) && i < RECEIVE_LIMIT &&
			   burst_receive(transport, socket, MSG_ERRQUEUE);
	     i++)
		continue;
}

static void flight_lose(struct transport *transport, struct flight *flight) {
	static const struct answer lost = {.status = MEMLANE_LOST};
	struct server *server = flight->server;
	transport->counters.udp_requests_lost++;
	window_note_loss(&transport->datagrams->window, flight->window_shrinks);
	// Part of a reply is a sign of life.
	if (!flight->heard && server_note_failure(server, "no answer over UDP"))
		server->no_udp_until_ms =
			transport->now_ms +
			SILENT_UDP_INTERVALS * transport->settings.probe_interval_ms;
	for (struct command *command; (command = command_pop(&flight->commands)) != NULL;)
		command->done(command, &lost);
	flight_end(transport, flight);
}

uint64_t datagrams_due_ms(const struct transport *transport) {
	const struct flight *oldest = TAILQ_FIRST(&transport->datagrams->flights);
	return oldest != NULL ? oldest->deadline_ms : NEVER_MS;
}

void datagrams_expire(struct transport *transport) {
	for (struct flight *next = TAILQ_FIRST(&transport->datagrams->flights);
	     next != NULL && next->deadline_ms <= transport->polled_ms;) {
		struct flight *flight = next;
		next = TAILQ_NEXT(flight, link);
		flight_lose(transport, flight);
	}
}
