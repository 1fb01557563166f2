// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One reading of the cluster file or the list of servers, with a libmemlane client for each worker.
// A reload makes a new one.

#pragma once

#include "router/options.h"

#include <memlane.h>

// Zero it to start, and end it with routing_close(), also after a failure.
struct routing {
	struct memlane_config *config;
	struct memlane_client **clients;
	size_t client_count;
};

// Checks --placement and --client, which no later try could get right.
int routing_check_flags(const struct router_settings *settings, struct error *error);
// Reads and checks everything that the operator wrote, and changes nothing on disk.
int routing_load(struct routing *routing, const struct router_settings *settings,
		 struct error *error);
// The most descriptors that its clients can have open.
uint64_t routing_descriptors(const struct routing *routing, const struct router_settings *settings);
int routing_open_clients(struct routing *routing, const struct router_settings *settings,
			 const char *spool_path, struct error *error);
// Runs the clients, which no worker may have yet, until they know which servers they may read.
// Requests would otherwise wait for that.
void routing_connect(struct routing *routing);
void routing_close(struct routing *routing);
