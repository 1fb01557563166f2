// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/route.h"

struct route route_from(const struct cluster *cluster, struct span key) {
	return (struct route){cluster, cluster_server_pool(cluster, key),
			      .visited = 1ULL << cluster->index};
}

static const struct cluster *next_cluster(const struct route *route) {
	const struct cluster *next = route->cluster->fallback;
	return next != NULL && !(route->visited & 1ULL << next->index) ? next : NULL;
}

bool route_advance(struct route *route, struct span key) {
	if (route->cluster == NULL)
		return false;
	const struct server_pool *gutter =
		route->server_pool->kind == SERVER_POOL_DATA
			? cluster_gutter(route->cluster, route->server_pool)
			: NULL;
	const struct cluster *next = next_cluster(route);
	if (gutter != NULL) {
		route->server_pool = gutter;
		route->copies_tried = 0;
	} else if (next != NULL) {
		struct route rest = route_from(next, key);
		rest.visited |= route->visited;
		rest.from_first = route->from_first;
		*route = rest;
	}
	return gutter != NULL || next != NULL;
}

static bool server_pool_is_down(const struct memlane_client *client,
				const struct server_pool *server_pool) {
	if (server_pool_is_behind_router(server_pool))
		return client_server(client, server_pool->router)->down;
	for (const struct ring *ring = server_pool->replicas;
	     ring < server_pool->replicas + server_pool->replica_count; ring++)
		for (size_t i = 0; i < ring->member_count; i++)
			if (!client_server(client, ring->members[i].endpoint)->down)
				return false;
	return true;
}

// A gutter is sized to replace a few servers. If a whole server pool is down and another cluster
// can take its load, reads go there instead.
static bool skips_gutter(const struct memlane_client *client, struct route route, struct span key) {
	if (!server_pool_is_down(client, cluster_server_pool(route.cluster, key)))
		return false;
	while (route_advance(&route, key))
		if (route.server_pool->kind == SERVER_POOL_DATA &&
		    client_mode(client, route.cluster) != MEMLANE_DRAINED &&
		    !server_pool_is_down(client, route.server_pool))
			return true;
	return false;
}

bool route_is_open(const struct memlane_client *client, const struct route *route,
		   struct span key) {
	return client_mode(client, route->cluster) != MEMLANE_DRAINED &&
	       (route->server_pool->kind != SERVER_POOL_GUTTER ||
		!skips_gutter(client, *route, key));
}

bool route_find_drained(const struct memlane_client *client, struct route *route, struct span key) {
	while (route->server_pool->kind != SERVER_POOL_DATA ||
	       client_mode(client, route->server_pool->cluster) != MEMLANE_DRAINED)
		if (!route_advance(route, key))
			return false;
	return true;
}

struct server *route_next_copy(const struct memlane_client *client, struct route *route,
			       struct hashed_key *key) {
	size_t copies = server_pool_copies(route->server_pool);
	while (route->copies_tried < copies) {
		size_t first = route->from_first ? 0 : client->replica_choice;
		size_t copy = (first + route->copies_tried++) % copies;
		struct server *server =
			client_server(client, server_pool_owner(route->server_pool, copy, key));
		if (server_is_readable(server))
			return server;
	}
	return NULL;
}

struct server *route_next_server(const struct memlane_client *client, struct route *route,
				 struct hashed_key *key) {
	struct server *server = NULL;
	do {
		if (route_is_open(client, route, key->text))
			server = route_next_copy(client, route, key);
	} while (server == NULL && route_advance(route, key->text));
	return server;
}

enum memlane_source route_source(const struct memlane_client *client, const struct route *route) {
	if (route->server_pool != NULL && route->server_pool->kind == SERVER_POOL_GUTTER)
		return MEMLANE_FROM_GUTTER;
	return route->cluster == NULL || route->cluster == client->home ? MEMLANE_FROM_POOL
									: MEMLANE_FROM_FALLBACK;
}

void route_note_substitute(struct memlane_client *client, const struct route *route,
			   struct server *server) {
	if (route_source(client, route) != MEMLANE_FROM_GUTTER)
		return;
	// A server counts TTLs in whole seconds, so a value may live one second longer.
	uint64_t until_ms = client->transport.now_ms + 1000 * (route->server_pool->ttl_s + 1ULL);
	server->substitute_until_ms = MAX(server->substitute_until_ms, until_ms);
}

struct server *client_home_server(const struct memlane_client *client, struct hashed_key *key) {
	const struct server_pool *server_pool = cluster_server_pool(client->home, key->text);
	return client_server(client, server_pool_owner(server_pool, 0, key));
}

const struct server_pool *client_warm_server_pool(const struct memlane_client *client,
						  struct span key) {
	const struct cluster *home = client->home;
	if (client_mode(client, home) != MEMLANE_COLD ||
	    cluster_server_pool(home, key)->cluster == NULL)
		return NULL;
	return cluster_server_pool(home->warm, key);
}

struct server *client_mirror_server(const struct memlane_client *client, struct hashed_key *key) {
	if (client->home->fallback == NULL)
		return NULL;
	struct route route = route_from(client->home, key->text);
	while (route_find_drained(client, &route, key->text)) {
		if (client_mirrors_to(client, route.cluster)) {
			struct server *server =
				client_server(client, server_pool_owner(route.server_pool, 0, key));
			return server_is_readable(server) ? server : NULL;
		}
		if (!route_advance(&route, key->text))
			break;
	}
	return NULL;
}

const struct server_pool *client_deciding_server_pool(const struct memlane_client *client,
						      struct span key) {
	struct route route = route_from(client->home, key);
	while (route.server_pool->kind != SERVER_POOL_DATA || !route_is_open(client, &route, key))
		if (!route_advance(&route, key))
			return NULL;
	return route.server_pool;
}
