// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// libevent 2.1 neither limits an HTTP server's connections nor tells when one ends. So the listener
// is disabled after each one that it accepts, until the loop's sockets have been counted.

#include "common/net/metrics_endpoint.h"

#include "common/net/host_port.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <poll.h>

// How long a thread may take to notice that it should stop.
#define STOP_CHECK_MS 100
#define CLIENT_TIMEOUT_S 10
#define HEADERS_LIMIT_BYTES 8192
#define PAGE_LIMIT_BYTES (64 * MEBIBYTE)
#define LISTEN_BACKLOG 16
#define RECOUNT_US 1000
#define NO_DESCRIPTORS_PAUSE_MS 100

struct connection_list {
	int listener;
	in_port_t port;
	size_t count;
	const struct event *events[METRICS_CONNECTION_LIMIT + 1]; // one for each connection
};

// Both families keep the port in the same place. 0 for what is not an Internet socket.
static in_port_t local_port(int descriptor) {
	struct sockaddr_in6 address = {0};
	getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	bool has_port = address.sin6_family == AF_INET || address.sin6_family == AF_INET6;
	return has_port ? address.sin6_port : 0;
}

static int add_connection(UNUSED const struct event_base *base, const struct event *event,
			  void *argument) {
	struct connection_list *list = argument;
	int descriptor = event_get_fd(event);
	if (!(event_get_events(event) & (EV_READ | EV_WRITE)) || descriptor == list->listener ||
	    local_port(descriptor) != list->port)
		return 0;
	for (size_t i = 0; i < list->count; i++)
		if (event_get_fd(list->events[i]) == descriptor)
			return 0;
	list->events[list->count++] = event;
	return list->count > METRICS_CONNECTION_LIMIT;
}

// All have the same timeout, which starts again with each transfer.
static int most_silent(const struct connection_list *list) {
	size_t chosen = 0;
	struct timeval deadlines[METRICS_CONNECTION_LIMIT + 1] = {0};
	for (size_t i = 0; i < list->count; i++) {
		event_pending(list->events[i], EV_TIMEOUT, &deadlines[i]);
		if (evutil_timercmp(&deadlines[i], &deadlines[chosen], <))
			chosen = i;
	}
	return event_get_fd(list->events[chosen]);
}

static void enforce_limit(UNUSED evutil_socket_t descriptor, UNUSED short what, void *listener) {
	struct event_base *base = evconnlistener_get_base(listener);
	struct connection_list list = {.listener = evconnlistener_get_fd(listener)};
	list.port = local_port(list.listener);
	event_base_foreach_event(base, add_connection, &list);
	if (list.count <= METRICS_CONNECTION_LIMIT) {
		evconnlistener_enable(listener);
		return;
	}
	// libevent sees the end of the stream, and closes it.
	shutdown(most_silent(&list), SHUT_RDWR);
	event_add(event_base_get_running_event(base), &(struct timeval){.tv_usec = RECOUNT_US});
}

// NULL asks for libevent's usual buffers.
static struct bufferevent *note_arrival(UNUSED struct event_base *base, void *count) {
	evconnlistener_disable(event_get_callback_arg(count));
	event_active(count, EV_TIMEOUT, 1);
	return NULL;
}

// While the process is out of descriptors the listener stays readable, and the loop would spin.
static void pause_accepting(UNUSED struct evconnlistener *listener, UNUSED void *http) {
	poll(NULL, 0, NO_DESCRIPTORS_PAUSE_MS);
}

static void send_page(struct evhttp_request *request, metrics_page_printer *print, void *context) {
	struct buffer page = buffer_growing(PAGE_LIMIT_BYTES);
	int code = print(context, &page) ? HTTP_OK : HTTP_SERVUNAVAIL;
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	if (page.overflowed) {
		evhttp_send_error(request, HTTP_INTERNAL, NULL);
	} else {
		if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
			evbuffer_add(evhttp_request_get_output_buffer(request), page.data,
				     page.length);
		evhttp_send_reply(request, code, NULL, NULL);
	}
	buffer_free(&page);
}

static void serve_metrics(struct evhttp_request *request, void *argument) {
	const struct metrics_endpoint *endpoint = argument;
	send_page(request, endpoint->print_metrics, endpoint->context);
}

static void serve_health(struct evhttp_request *request, void *argument) {
	const struct metrics_endpoint *endpoint = argument;
	send_page(request, endpoint->print_health, endpoint->context);
}

static bool make_server(struct metrics_endpoint *endpoint, struct event_base *events) {
	struct evhttp *http = endpoint->http = evhttp_new(events);
	if (http == NULL)
		return false;
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_timeout(http, CLIENT_TIMEOUT_S);
	evhttp_set_max_headers_size(http, HEADERS_LIMIT_BYTES);
	evhttp_set_max_body_size(http, 0);
	return evhttp_set_cb(http, "/metrics", serve_metrics, endpoint) == 0 &&
	       (endpoint->print_health == NULL ||
		evhttp_set_cb(http, "/health", serve_health, endpoint) == 0);
}

int metrics_endpoint_open(struct metrics_endpoint *endpoint, struct event_base *events,
			  const char *address, const char *option, struct error *error) {
	union socket_address local;
	if (!socket_address_parse(&local, address))
		return error_set(error, -EINVAL,
				 "%s takes PORT, IPV4:PORT or [IPV6]:PORT, not '%s'", option,
				 address);
	struct evconnlistener *listener = evconnlistener_new_bind(
		events, NULL, NULL,
		LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, LISTEN_BACKLOG,
		&local.any, sizeof(local));
	if (listener == NULL)
		return error_set(error, -errno,
				 "cannot serve metrics on %s: %m; give %s another port or address",
				 address, option);
	evconnlistener_set_error_cb(listener, pause_accepting);
	endpoint->recount = evtimer_new(events, enforce_limit, listener);
	if (endpoint->recount == NULL || !make_server(endpoint, events) ||
	    evhttp_bind_listener(endpoint->http, listener) == NULL) {
		evconnlistener_free(listener);
		return error_set(error, -ENOMEM, "out of memory");
	}
	evhttp_set_bevcb(endpoint->http, note_arrival, endpoint->recount);
	return 0;
}

void metrics_endpoint_close(struct metrics_endpoint *endpoint) {
	if (endpoint->recount != NULL)
		event_free(endpoint->recount);
	if (endpoint->http != NULL)
		evhttp_free(endpoint->http);
}

int metrics_endpoint_serve(struct event_base *events, const _Atomic uint32_t *stopping) {
	const struct timeval interval = {.tv_usec = STOP_CHECK_MS * 1000L};
	while (!*stopping)
		if (event_base_loopexit(events, &interval) < 0 || event_base_dispatch(events) < 0)
			return -ENOMEM;
	return 0;
}
