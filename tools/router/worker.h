// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A worker: a thread whose epoll loop has its share of the connections, and its libmemlane client.
// These functions are for the main thread. The reloader also calls worker_watch_client().

#pragma once

#include "router/router.h"

// After this, a worker can be joined and closed even if it was never opened.
void worker_init(struct worker *worker, struct router *router);
int worker_open(struct worker *worker, struct memlane_client *client, struct error *error);
// Adds a client to the worker's epoll. Closing the client takes it out.
int worker_watch_client(struct worker *worker, struct memlane_client *client, struct error *error);
int worker_start(struct worker *worker, struct error *error);
// The router is `stopping`. All workers are joined before any is closed, since `stats` reads them
// all.
void worker_join(struct worker *worker);
void worker_close(struct worker *worker);
