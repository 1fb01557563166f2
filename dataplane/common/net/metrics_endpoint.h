// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The HTTP server for /metrics and /health, in a libevent loop that the caller runs.

#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

// Past this many connections, the one that has been silent longest is closed, so that idle clients
// cannot keep a health check out. One more is open while that happens.
#define METRICS_CONNECTION_LIMIT 16

struct event_base;

// Appends the page's text. False answers 503 in place of 200.
typedef bool metrics_page_printer(void *context, struct buffer *page);

struct metrics_endpoint {
	// The caller sets these three. Without `print_health` there is no /health.
	metrics_page_printer *print_metrics;
	metrics_page_printer *print_health;
	void *context;

	struct evhttp *http;
	struct event *recount;
};

// `address` is a text for socket_address_parse(), and `option` names its setting in an error. End
// with metrics_endpoint_close(), also after a failure, and before freeing `events`.
int metrics_endpoint_open(struct metrics_endpoint *endpoint, struct event_base *events,
			  const char *address, const char *option, struct error *error);
void metrics_endpoint_close(struct metrics_endpoint *endpoint);

// Runs the loop until another thread sets `stopping`. Returns 0 or a negative errno.
int metrics_endpoint_serve(struct event_base *events, const _Atomic uint32_t *stopping);
