// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Failover. A route goes through the server pools where a key may be read, in order: its own, the
// gutter, and then the same in each cluster that the last one falls back to. A key never moves to
// another server of its own server pool, where deletes would not find it.

#pragma once

#include "libmemlane/policy/client_state.h"

struct route {
	const struct cluster *cluster; // NULL if the route keeps to one server pool
	const struct server_pool *server_pool;
	uint64_t visited; // a bit for each cluster
	size_t copies_tried;
	bool from_first; // it tries the replicas from the first, not from the client's own
};

struct route route_from(const struct cluster *cluster, struct span key);

static inline struct route route_within(const struct server_pool *server_pool) {
	return (struct route){.server_pool = server_pool};
}

// Moves to the next server pool. False at the end.
bool route_advance(struct route *route, struct span key);

// Whether reads may use this server pool, if its servers answer.
bool route_is_open(const struct memlane_client *client, const struct route *route, struct span key);

// Stays at, or moves on to, a drained cluster's own server pool. False if there is none.
bool route_find_drained(const struct memlane_client *client, struct route *route, struct span key);

// The next readable copy in this server pool, from the client's own replica on. NULL if none is.
struct server *route_next_copy(const struct memlane_client *client, struct route *route,
			       struct hashed_key *key);

// The same, moving on to later server pools as needed.
struct server *route_next_server(const struct memlane_client *client, struct route *route,
				 struct hashed_key *key);

enum memlane_source route_source(const struct memlane_client *client, const struct route *route);

// If `server` is a gutter's, remembers that it may now hold the key. With gutter-deletes =
// after-use, our later writes then delete the key there too.
void route_note_substitute(struct memlane_client *client, const struct route *route,
			   struct server *server);

// Not every delete reaches a gutter, so its values must be short-lived.
static inline uint32_t server_pool_limit_ttl(const struct server_pool *server_pool,
					     uint32_t ttl_s) {
	bool bounds = server_pool != NULL && server_pool->kind == SERVER_POOL_GUTTER;
	return bounds && (ttl_s == 0 || ttl_s > server_pool->ttl_s) ? server_pool->ttl_s : ttl_s;
}

// The key's server in the first copy of the client's own server pool, whatever its health.
struct server *client_home_server(const struct memlane_client *client, struct hashed_key *key);

// The server pool that the client copies this key from, or NULL if its own is not cold.
const struct server_pool *client_warm_server_pool(const struct memlane_client *client,
						  struct span key);

// The key's server in the first replica of the first mirror on the route. NULL if there is none,
// or it is not readable.
struct server *client_mirror_server(const struct memlane_client *client, struct hashed_key *key);

// The first server pool on the route that is neither a gutter nor drained, or NULL. Its first
// replica decides whatever depends on a key's present value, so that all clients get the same
// outcome.
const struct server_pool *client_deciding_server_pool(const struct memlane_client *client,
						      struct span key);
