// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// libevent does not tell when a connection ends. So the listener rests after each one that it
// accepts, until the sockets that the loop watches have been counted.

#include "server/scrapers.h"

#include "base/macros.h"

#include <netinet/in.h>
#include <stdbool.h>

#define RECOUNT_US 1000

struct roll {
	int listener;
	in_port_t port;
	size_t count;
	const struct event *events[SCRAPER_LIMIT + 1]; // one for each connection
};

// Both families keep the port in the same place. 0 for what is not an Internet socket.
static in_port_t local_port(int descriptor) {
	struct sockaddr_in6 address = {0};
	getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	bool has_port = address.sin6_family == AF_INET || address.sin6_family == AF_INET6;
	return has_port ? address.sin6_port : 0;
}

static int enroll(UNUSED const struct event_base *base, const struct event *event, void *argument) {
	struct roll *roll = argument;
	int descriptor = event_get_fd(event);
	if (!(event_get_events(event) & (EV_READ | EV_WRITE)) || descriptor == roll->listener ||
	    local_port(descriptor) != roll->port)
		return 0;
	for (size_t i = 0; i < roll->count; i++)
		if (event_get_fd(roll->events[i]) == descriptor)
			return 0;
	roll->events[roll->count++] = event;
	return roll->count > SCRAPER_LIMIT;
}

// All have the same timeout, which starts again with each transfer.
static int most_silent(const struct roll *roll) {
	size_t chosen = 0;
	struct timeval deadlines[SCRAPER_LIMIT + 1] = {0};
	for (size_t i = 0; i < roll->count; i++) {
		event_pending(roll->events[i], EV_TIMEOUT, &deadlines[i]);
		if (evutil_timercmp(&deadlines[i], &deadlines[chosen], <))
			chosen = i;
	}
	return event_get_fd(roll->events[chosen]);
}

static void make_room(UNUSED evutil_socket_t descriptor, UNUSED short what, void *listener) {
	struct event_base *base = evconnlistener_get_base(listener);
	struct roll roll = {.listener = evconnlistener_get_fd(listener)};
	roll.port = local_port(roll.listener);
	event_base_foreach_event(base, enroll, &roll);
	if (roll.count <= SCRAPER_LIMIT) {
		evconnlistener_enable(listener);
		return;
	}
	// libevent sees the end of the stream, and closes it.
	shutdown(most_silent(&roll), SHUT_RDWR);
	event_add(event_base_get_running_event(base), &(struct timeval){.tv_usec = RECOUNT_US});
}

// NULL asks for libevent's usual buffers.
static struct bufferevent *note_arrival(UNUSED struct event_base *base, void *count) {
	evconnlistener_disable(event_get_callback_arg(count));
	event_active(count, EV_TIMEOUT, 1);
	return NULL;
}

struct event *scrapers_limit(struct evhttp *http, struct evconnlistener *listener) {
	struct event *count = evtimer_new(evconnlistener_get_base(listener), make_room, listener);
	if (count != NULL)
		evhttp_set_bevcb(http, note_arrival, count);
	return count;
}
