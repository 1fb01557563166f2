// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A cluster file once it is read: clusters, their pools, and the pools' servers. Nothing here
// changes afterwards, so threads may share it.

#pragma once

#include "common/config/config.h"
#include "libmemlane/topology/dialect.h"
#include "libmemlane/topology/ring.h"
#include "libmemlane/topology/settings.h"

#include <memlane.h>

#define NAME_LIMIT_BYTES 32
#define DEFAULT_NAME "default"
#define CLUSTER_LIMIT 64
#define POOLS_LIMIT 1024
#define REPLICA_LIMIT 16
#define ENDPOINT_LIMIT 4096
#define MARKER_PREFIX "marker:"
// How long a delete in a cold cluster keeps out a copy from the warm one.
#define COLD_HOLDOFF_S 2

// A server or a router. Two names of one address are one endpoint.
struct endpoint {
	struct memlane_server public; // first, so that a pointer to it is one to the endpoint
	struct host_port name;
	uint32_t weight;
	union socket_address address;
	const struct dialect *router; // NULL for a server, which tells its dialect when asked
	const struct cluster *cluster; // NULL if it is in regional pools alone
};

enum pool_kind {
	POOL_DATA,
	POOL_GUTTER,
	POOL_MARKERS,
};

struct pool {
	const char *name;
	enum pool_kind kind;
	unsigned line;
	const struct cluster *cluster; // NULL for a regional pool
	const char *region;
	size_t prefix_count; // 0 for the pool that takes all other keys
	struct span *prefixes;
	size_t replica_count;
	struct ring replicas[REPLICA_LIMIT];
	const struct endpoint *router;
	bool tcp_only;
	uint32_t ttl_s; // of a gutter's values, or of markers
};

struct prefix_route {
	struct span prefix;
	const struct pool *pool;
};

struct cluster {
	size_t index;
	const char *name;
	const char *region;
	unsigned line;
	enum memlane_mode mode;
	const char *warm_name, *fallback_name; // as the file has them
	const struct cluster *warm, *fallback;
	size_t route_count;
	struct prefix_route *routes; // the longest prefix first, and the empty one last
	const struct pool *gutter, *regional_gutter, *markers;
};

struct memlane_config {
	char *path;
	struct config file; // owns the names and the prefixes
	struct client_settings settings;
	size_t cluster_count, pool_count, endpoint_count;
	struct cluster clusters[CLUSTER_LIMIT];
	struct pool *pools[POOLS_LIMIT];
	struct endpoint *endpoints[ENDPOINT_LIMIT];
};

// A key, with its place on any ring worked out at most once.
struct placed_key {
	struct span text;
	bool has_position;
	uint32_t position;
};

static inline const struct endpoint *endpoint_of(const struct memlane_server *server) {
	return (const struct endpoint *)server;
}

static inline bool names_equal(const char *left, const char *right) {
	return strcasecmp(left, right) == 0;
}

static inline bool pool_serves(const struct pool *pool, const struct cluster *cluster) {
	return pool->cluster != NULL ? pool->cluster == cluster
				     : names_equal(pool->region, cluster->region);
}

// NULL if there is none of that name. A NULL name asks for the file's default.
const struct cluster *cluster_find(const struct memlane_config *config, const char *name);
int cluster_choose(const struct memlane_config *config, const char *name,
		   const struct cluster **cluster, struct error *error);

const struct pool *cluster_pool(const struct cluster *cluster, struct span key);
// The gutter that stands in for one of the cluster's pools, or NULL.
const struct pool *cluster_gutter(const struct cluster *cluster, const struct pool *pool);

// The server that holds the key in one replica.
const struct endpoint *pool_server(const struct pool *pool, size_t replica, struct placed_key *key);

// Whether the pool's router places keys in a way of its own, so that every request must cross it.
static inline bool pool_is_behind_router(const struct pool *pool) {
	return pool->router != NULL && !pool->router->router->ketama;
}

// What a client sees of a pool: its replicas, or else the one router that they are behind.
static inline size_t pool_copies(const struct pool *pool) {
	return pool_is_behind_router(pool) ? 1 : pool->replica_count;
}

static inline const struct endpoint *pool_owner(const struct pool *pool, size_t copy,
						struct placed_key *key) {
	return pool_is_behind_router(pool) ? pool->router : pool_server(pool, copy, key);
}

// The router that takes this write to the owner, or NULL if it goes straight there.
const struct endpoint *pool_carrier(const struct pool *pool, const struct memlane_request *request,
				    bool is_cold);

// Names the key's remote marker in `storage`.
struct span marker_key(struct span key, char storage[MEMLANE_KEY_LIMIT_BYTES]);
