// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/topology/topology.h"

#include "libmemlane/abi.h"

#include <md5.h>
#include <stdlib.h>

const struct dialect *dialect_of(enum dialect_name name) {
	static const struct dialect dialects[] = {
		[DIALECT_TWEMPROXY] = {"twemproxy", .ketama = true},
		[DIALECT_MCROUTER] = {"mcrouter", .lease_get = true, .holdoff = true,
				      .wide_flags = true},
		[DIALECT_MEMCACHED_PROXY] = {"memcached-proxy", .meta = true, .holdoff = true,
					     .versions = true},
		[DIALECT_MEMLANE] = {"memlane", .meta = true, .lease_get = true, .holdoff = true,
				     .versions = true, .wide_flags = true},
		[DIALECT_MEMCACHED] = {"memcached", .meta = true},
		[DIALECT_CLASSIC] = {"classic", .wide_flags = true},
	};
	return &dialects[name];
}

const struct cluster *cluster_find(const struct memlane_config *config, const char *name) {
	name = name != NULL ? name : config->settings.cluster;
	for (size_t i = 0; i < config->cluster_count; i++)
		if (name == NULL || names_equal(config->clusters[i].name, name))
			return &config->clusters[i];
	return NULL;
}

int cluster_choose(const struct memlane_config *config, const char *name,
		   const struct cluster **cluster, struct error *error) {
	*cluster = cluster_find(config, name);
	if (*cluster == NULL)
		return error_set(
			error, -ENOENT,
			"there is no cluster '%.60s'; name one of the file's, such as '%s'", name,
			config->clusters[0].name);
	return 0;
}

// The search ends because every cluster's last route has the empty prefix.
const struct server_pool *cluster_server_pool(const struct cluster *cluster, struct span key) {
	const struct prefix_route *route = cluster->routes;
	while (!span_starts_with(key, route->prefix))
		route++;
	return route->server_pool;
}

// A server pool prefers the gutter of its own scope, cluster or region, and else takes the other.
const struct server_pool *cluster_gutter(const struct cluster *cluster,
					 const struct server_pool *server_pool) {
	bool regional = server_pool->cluster == NULL ? cluster->regional_gutter != NULL
						     : cluster->gutter == NULL;
	return regional ? cluster->regional_gutter : cluster->gutter;
}

const struct endpoint *server_pool_owner(const struct server_pool *server_pool, size_t copy,
					 struct hashed_key *key) {
	if (server_pool_is_behind_router(server_pool))
		return server_pool->router;
	return ring_find(&server_pool->replicas[copy], key)->endpoint;
}

void server_pool_free(struct server_pool *server_pool) {
	if (server_pool == NULL)
		return;
	for (size_t replica = 0; replica < REPLICA_LIMIT; replica++)
		ring_free(&server_pool->replicas[replica]);
	free(server_pool->prefixes);
	free(server_pool);
}

// twemproxy is the only router that gets writes but no reads. It closes the connection on a
// hold-off or a meta command, so writes that need those bypass it. In a cold cluster any write may
// need a hold-off, since a set that times out is turned into a delete.
const struct endpoint *server_pool_write_router(const struct server_pool *server_pool,
						const struct memlane_request *request,
						bool is_cold) {
	bool is_plain = request->version == 0 && request->flags <= UINT32_MAX &&
			(request->verb == MEMLANE_SET || request->verb == MEMLANE_ADD ||
			 (request->verb == MEMLANE_DELETE && request->holdoff_s == 0));
	bool forwards = is_plain && !is_cold && !(request->options & MEMLANE_DIRECT);
	return forwards && !server_pool_is_behind_router(server_pool) ? server_pool->router : NULL;
}

// A key that is too long to take the prefix is replaced by its MD5.
struct span marker_key(struct span key, char storage[MEMLANE_KEY_LIMIT_BYTES]) {
	char *rest = mempcpy(storage, MARKER_PREFIX, strlen(MARKER_PREFIX));
	if (strlen(MARKER_PREFIX) + key.length > MEMLANE_KEY_LIMIT_BYTES) {
		MD5Data((const uint8_t *)key.data, key.length, rest);
		return span_of(storage);
	}
	memcpy(rest, key.data, key.length);
	return (struct span){storage, strlen(MARKER_PREFIX) + key.length};
}

struct owners {
	size_t count;
	const struct memlane_server *servers[CLUSTER_LIMIT * REPLICA_LIMIT];
};

static void add_owners(struct owners *owners, const struct server_pool *server_pool,
		       const struct memlane_request *request, struct hashed_key *key) {
	bool is_cold = server_pool->cluster != NULL && server_pool->cluster->mode == MEMLANE_COLD;
	const struct endpoint *router = server_pool_write_router(server_pool, request, is_cold);
	for (size_t copy = 0; copy < server_pool_copies(server_pool); copy++) {
		const struct endpoint *owner =
			router ? router : server_pool_owner(server_pool, copy, key);
		size_t i = 0;
		while (i < owners->count && owners->servers[i] != &owner->public)
			i++;
		if (i == owners->count)
			owners->servers[owners->count++] = &owner->public;
	}
}

static void find_owners(struct owners *owners, const struct memlane_config *config,
			const struct cluster *home, const struct memlane_request *request) {
	struct hashed_key key = {.text = {request->key, request->key_length}};
	if (request->verb == MEMLANE_MARK || request->verb == MEMLANE_UNMARK) {
		char storage[MEMLANE_KEY_LIMIT_BYTES];
		key.text = marker_key(key.text, storage);
		if (home->markers != NULL)
			add_owners(owners, home->markers, request, &key);
		return;
	}
	for (size_t i = 0; i < config->cluster_count; i++) {
		const struct cluster *cluster = &config->clusters[i];
		if (cluster == home || ((request->options & MEMLANE_WHOLE_REGION) &&
					names_equal(cluster->region, home->region)))
			add_owners(owners, cluster_server_pool(cluster, key.text), request, &key);
	}
}

size_t memlane_config_owners(const struct memlane_config *config, const char *cluster,
			     const struct memlane_request *request,
			     const struct memlane_server **servers, size_t capacity) {
	const struct cluster *home = cluster_find(config, cluster);
	struct memlane_request copy;
	if (home == NULL || !request_import(&copy, request, true) || copy.verb == MEMLANE_FLUSH ||
	    copy.verb == MEMLANE_FLUSH_PREFIX)
		return 0;
	struct owners owners;
	owners.count = 0; // the array is too large to zero for every key
	find_owners(&owners, config, home, &copy);
	for (size_t i = 0; i < MIN(owners.count, capacity); i++)
		servers[i] = owners.servers[i];
	return owners.count;
}

const char *memlane_config_region(const struct memlane_config *config, const char *cluster) {
	const struct cluster *found = cluster_find(config, cluster);
	return found != NULL ? found->region : NULL;
}

size_t memlane_config_server_count(const struct memlane_config *config) {
	return config->endpoint_count;
}

const struct memlane_server *memlane_config_server(const struct memlane_config *config,
						   size_t index) {
	return index < config->endpoint_count ? &config->endpoints[index]->public : NULL;
}
