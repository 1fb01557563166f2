// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The places where a key may be read, in order: its pool, the gutter, and then the same in each
// cluster that the last one falls back to. A key never moves to another server of its pool.

#pragma once

#include "libmemlane/policy/client.h"

struct route {
	const struct cluster *cluster; // NULL if the route keeps to one pool
	const struct pool *pool;
	uint64_t visited; // a bit for each cluster
	size_t copies_tried;
};

struct route route_from(const struct cluster *cluster, struct span key);

static inline struct route route_within(const struct pool *pool) {
	return (struct route){.pool = pool};
}

// Moves to the next place. False at the end.
bool route_advance(struct route *route, struct span key);

// Whether reads may use this place, if its servers answer.
bool route_is_open(const struct memlane_client *client, const struct route *route, struct span key);

// The next readable copy in this place, starting from the client's own replica. NULL if none is.
struct server *route_next_copy(const struct memlane_client *client, struct route *route,
			       struct placed_key *key);

// The same, moving on to later places as needed.
struct server *route_next_server(const struct memlane_client *client, struct route *route,
				 struct placed_key *key);

enum memlane_source route_source(const struct memlane_client *client, const struct route *route);

// Remembers that a server of this place stands in for another, so that our deletes follow there.
void route_note_borrowed(struct memlane_client *client, const struct route *route,
			 struct server *server);

// A gutter's values are not invalidated, so they must be short-lived.
static inline uint32_t pool_bound_ttl(const struct pool *pool, uint32_t ttl_s) {
	bool bounds = pool != NULL && pool->kind == POOL_GUTTER;
	return bounds && (ttl_s == 0 || ttl_s > pool->ttl_s) ? pool->ttl_s : ttl_s;
}

// The key's server in the first copy of the client's own pool, whatever its health.
struct server *client_home_server(const struct memlane_client *client, struct placed_key *key);

// The pool that the client copies this key from, or NULL if its own is not cold.
const struct pool *client_warm_pool(const struct memlane_client *client, struct span key);
