// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A bound on the connections of an HTTP server, which libevent 2.1 lacks. Past it, the connection
// that has been silent longest is closed, so that idle clients cannot keep a health check out.

#pragma once

#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>

// One more is open while the most silent is being closed.
#define SCRAPER_LIMIT 16

// Returns an event to free before `http`, or NULL if out of memory.
struct event *scrapers_limit(struct evhttp *http, struct evconnlistener *listener);
