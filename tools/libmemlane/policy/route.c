// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/route.h"

// How long after leaning on another cluster we keep deleting there, in case ours fails again.
#define FALLBACK_MEMORY_S 60

struct route route_from(const struct cluster *cluster, struct span key) {
	return (struct route){cluster, cluster_pool(cluster, key),
			      .visited = 1ULL << cluster->index};
}

static const struct cluster *next_cluster(const struct route *route) {
	const struct cluster *next = route->cluster->fallback;
	return next != NULL && !(route->visited & 1ULL << next->index) ? next : NULL;
}

bool route_advance(struct route *route, struct span key) {
	if (route->cluster == NULL)
		return false;
	const struct pool *gutter =
		route->pool->kind == POOL_DATA ? cluster_gutter(route->cluster, route->pool) : NULL;
	const struct cluster *next = next_cluster(route);
	if (gutter != NULL) {
		route->pool = gutter;
		route->copies_tried = 0;
	} else if (next != NULL) {
		uint64_t visited = route->visited;
		*route = route_from(next, key);
		route->visited |= visited;
	}
	return gutter != NULL || next != NULL;
}

static bool pool_is_down(const struct memlane_client *client, const struct pool *pool) {
	if (pool_is_behind_router(pool))
		return transport_server(&client->transport, pool->router)->down;
	for (const struct ring *ring = pool->replicas; ring < pool->replicas + pool->replica_count;
	     ring++)
		for (size_t i = 0; i < ring->member_count; i++)
			if (!transport_server(&client->transport, ring->members[i].endpoint)->down)
				return false;
	return true;
}

// A gutter is sized for a few servers. The load of a whole pool goes to a cluster that can take it.
static bool gutter_is_outmatched(const struct memlane_client *client, struct route route,
				 struct span key) {
	if (!pool_is_down(client, cluster_pool(route.cluster, key)))
		return false;
	while (route_advance(&route, key))
		if (route.pool->kind == POOL_DATA &&
		    client_mode(client, route.cluster) != MEMLANE_DRAINED &&
		    !pool_is_down(client, route.pool))
			return true;
	return false;
}

bool route_is_open(const struct memlane_client *client, const struct route *route,
		   struct span key) {
	return client_mode(client, route->cluster) != MEMLANE_DRAINED &&
	       (route->pool->kind != POOL_GUTTER || !gutter_is_outmatched(client, *route, key));
}

struct server *route_next_copy(const struct memlane_client *client, struct route *route,
			       struct placed_key *key) {
	size_t copies = pool_copies(route->pool);
	while (route->copies_tried < copies) {
		size_t copy = (client->replica_choice + route->copies_tried++) % copies;
		struct server *server =
			transport_server(&client->transport, pool_owner(route->pool, copy, key));
		if (server_is_readable(server))
			return server;
	}
	return NULL;
}

struct server *route_next_server(const struct memlane_client *client, struct route *route,
				 struct placed_key *key) {
	struct server *server = NULL;
	do {
		if (route_is_open(client, route, key->text))
			server = route_next_copy(client, route, key);
	} while (server == NULL && route_advance(route, key->text));
	return server;
}

enum memlane_source route_source(const struct memlane_client *client, const struct route *route) {
	if (route->pool != NULL && route->pool->kind == POOL_GUTTER)
		return MEMLANE_FROM_GUTTER;
	return route->cluster == NULL || route->cluster == client->home ? MEMLANE_FROM_POOL
									: MEMLANE_FROM_FALLBACK;
}

void route_note_borrowed(struct memlane_client *client, const struct route *route,
			 struct server *server) {
	enum memlane_source source = route_source(client, route);
	if (source == MEMLANE_FROM_POOL)
		return;
	// A server counts TTLs in whole seconds.
	uint64_t span_s =
		source == MEMLANE_FROM_GUTTER ? route->pool->ttl_s + 1 : FALLBACK_MEMORY_S;
	uint64_t until_ms = client->transport.now_ms + 1000 * span_s;
	server->borrowed_until_ms = MAX(server->borrowed_until_ms, until_ms);
	client->borrowed_until_ms = MAX(client->borrowed_until_ms, until_ms);
}

struct server *client_home_server(const struct memlane_client *client, struct placed_key *key) {
	const struct pool *pool = cluster_pool(client->home, key->text);
	return transport_server(&client->transport, pool_owner(pool, 0, key));
}

const struct pool *client_warm_pool(const struct memlane_client *client, struct span key) {
	const struct cluster *home = client->home;
	if (client_mode(client, home) != MEMLANE_COLD || cluster_pool(home, key)->cluster == NULL)
		return NULL;
	return cluster_pool(home->warm, key);
}
