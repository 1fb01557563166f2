// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The page that Prometheus reads.

#pragma once

#include "sync/delivery/verify.h"

#include <event2/http.h>

struct metrics_server {
	struct evhttp *http;
	struct event *scraper_count;
};

// Serves /metrics at the address in the settings. End with metrics_close() in any case.
int metrics_serve(struct metrics_server *server, struct event_base *base, struct verifier *verifier,
		  struct error *error);

void metrics_close(struct metrics_server *server);
