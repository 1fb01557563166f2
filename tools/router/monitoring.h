// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread that serves /metrics and /health over HTTP.

#pragma once

#include "common/net/metrics_endpoint.h"
#include "router/router.h"

// Zero it to start. Without --metrics, its functions do nothing.
struct monitoring {
	struct event_base *events;
	struct metrics_endpoint endpoint;
	pthread_t id;
	bool started;
};

// End with monitoring_close(), which may be called even if this failed or never was.
int monitoring_open(struct monitoring *monitoring, struct router *router, struct error *error);
int monitoring_start(struct monitoring *monitoring, struct error *error);
// Waits for the thread, which ends once the router is `stopping`.
void monitoring_close(struct monitoring *monitoring);
