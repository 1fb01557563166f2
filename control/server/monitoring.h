// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread that serves /metrics and /health over HTTP, and the health check itself.
//
// A server is healthy when every queue is polled and answers a get, every port and address is up,
// and a value can be written and read back.

#pragma once

#include "common/net/metrics_endpoint.h"
#include "server/server.h"

struct monitoring {
	struct server_thread thread; // first, so that monitoring_run() can find the rest
	struct event_base *events;
	struct metrics_endpoint endpoint;
};

// End with monitoring_close(), which may be called even if this failed or never was.
int monitoring_open(struct monitoring *monitoring, struct error *error);
int monitoring_run(struct server_thread *thread);
void monitoring_close(struct monitoring *monitoring);
