// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A router's configuration for one cluster, on standard output.

#pragma once

#include "libmemlane/topology/topology.h"

struct routing {
	const struct memlane_config *config;
	const struct cluster *cluster;
	enum dialect_name router;
	const char *comment; // what starts one in the router's file
	size_t pool_count;
	const struct pool *pools[POOLS_LIMIT]; // that hold the cluster's data, in the file's order
};

PRINTF_LIKE(2) void routing_note(const struct routing *routing, const char *format, ...);

static inline bool routing_is_named_by(const struct routing *routing, const struct pool *pool) {
	return pool->router != NULL && pool->router->router == dialect_of(routing->router);
}

// A router must give up on a server before the client gives up on the router.
static inline unsigned routing_timeout_ms(const struct routing *routing) {
	return (unsigned)howmany(routing->config->settings.tcp_timeout_ms, 3);
}

void print_twemproxy(const struct routing *routing);
void print_mcrouter(const struct routing *routing);
void print_memcached_proxy(const struct routing *routing);
