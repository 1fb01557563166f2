// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread that serves /metrics and /health over HTTP.

#include "reports/metrics.h"
#include "server/health.h"
#include "server/scrapers.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <poll.h>

#define CLIENT_TIMEOUT_S 10
#define HEADERS_LIMIT_BYTES 8192
#define PAGE_LIMIT_BYTES (8 * MEBIBYTE)
#define BACKLOG 16
// How long the thread may take to notice a stop, and how long it waits when out of descriptors.
#define PAUSE_MS 100

static void send_page(struct evhttp_request *request, int code, struct buffer *page) {
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	if (page->overflowed) {
		evhttp_send_error(request, HTTP_INTERNAL, NULL);
	} else {
		if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
			evbuffer_add(evhttp_request_get_output_buffer(request), page->data,
				     page->length);
		evhttp_send_reply(request, code, NULL, NULL);
	}
	buffer_free(page);
}

static void serve_health(struct evhttp_request *request, void *thread) {
	struct buffer page = buffer_growing(PAGE_LIMIT_BYTES);
	thread_begin_turn(thread);
	bool healthy = health_check(thread, &page);
	thread_end_turn(thread);
	if (healthy)
		buffer_append(&page, SPAN("healthy\n"));
	send_page(request, healthy ? HTTP_OK : HTTP_SERVUNAVAIL, &page);
}

static void serve_metrics(struct evhttp_request *request, void *argument) {
	struct server_thread *thread = argument;
	struct buffer page = buffer_growing(PAGE_LIMIT_BYTES);
	thread_begin_turn(thread);
	bool healthy = health_check(thread, &page);
	buffer_truncate(&page, 0);
	metrics_print(thread->server->service.reports, healthy, &page);
	thread_end_turn(thread);
	send_page(request, HTTP_OK, &page);
}

// While the process is out of descriptors the listener stays readable, and the loop would spin.
static void back_off(UNUSED struct evconnlistener *listener, UNUSED void *http) {
	poll(NULL, 0, PAUSE_MS);
}

static int listen_for_scrapes(struct server *server, struct error *error) {
	const struct sockaddr_storage *address = &server->settings->metrics_address;
	struct evconnlistener *listener = evconnlistener_new_bind(
		server->monitor_events, NULL, NULL,
		LEV_OPT_REUSEABLE | LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, BACKLOG,
		(const struct sockaddr *)address, sizeof(*address));
	if (listener == NULL)
		return error_set(error, -errno,
				 "cannot serve metrics on %s: %m; give --metrics another port or "
				 "address",
				 server->settings->metrics);
	evconnlistener_set_error_cb(listener, back_off);
	if (evhttp_bind_listener(server->monitor_http, listener) != NULL)
		server->scraper_count = scrapers_limit(server->monitor_http, listener);
	else
		evconnlistener_free(listener);
	return server->scraper_count != NULL ? 0 : error_set(error, -ENOMEM, "out of memory");
}

int monitor_open(struct server *server, struct error *error) {
	server->monitor_events = event_base_new();
	struct evhttp *http = server->monitor_events ? evhttp_new(server->monitor_events) : NULL;
	server->monitor_http = http;
	if (http == NULL || evhttp_set_cb(http, "/metrics", serve_metrics, &server->monitor) < 0 ||
	    evhttp_set_cb(http, "/health", serve_health, &server->monitor) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	evhttp_set_timeout(http, CLIENT_TIMEOUT_S);
	evhttp_set_max_headers_size(http, HEADERS_LIMIT_BYTES);
	evhttp_set_max_body_size(http, 0);
	return listen_for_scrapes(server, error);
}

void monitor_close(struct server *server) {
	if (server->scraper_count != NULL)
		event_free(server->scraper_count);
	if (server->monitor_http != NULL)
		evhttp_free(server->monitor_http);
	if (server->monitor_events != NULL)
		event_base_free(server->monitor_events);
}

int monitor_run(struct server_thread *thread) {
	struct event_base *events = thread->server->monitor_events;
	int status = 0;
	thread_end_turn(thread);
	while (!thread->stopping && status == 0)
		if (event_base_loopexit(events, &(struct timeval){.tv_usec = PAUSE_MS * 1000L}) <
			    0 ||
		    event_base_dispatch(events) < 0)
			status = -ENOMEM;
	thread_begin_turn(thread);
	return status;
}
