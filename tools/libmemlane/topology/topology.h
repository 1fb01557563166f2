// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A cluster file once it is read: clusters, their server pools and the servers in those, and which
// of them a key belongs to. Nothing here changes after loading, so threads share it without a lock.

#pragma once

#include "common/config/config.h"
#include "libmemlane/topology/placement.h"
#include "libmemlane/topology/settings.h"

#include <errno.h>
#include <memlane.h>

#define NAME_LIMIT_BYTES 32
#define DEFAULT_NAME "default"
#define CLUSTER_LIMIT 64
#define SERVER_POOL_LIMIT 1024
#define REPLICA_LIMIT 16
#define ENDPOINT_LIMIT 4096
#define FORMER_OWNER_LIMIT ENDPOINT_LIMIT
#define MARKER_PREFIX "marker:"
// A delete in a cold cluster refuses adds for this long, so that the deleted value is not copied
// back from a warm cluster that has yet to get the same delete.
#define COLD_HOLDOFF_S 2

#define out_of_memory(error) error_set((error), -ENOMEM, "out of memory")

enum dialect_name {
	// The routers come first, in the order of ROUTER_TYPES.
	DIALECT_TWEMPROXY,
	DIALECT_MCROUTER,
	DIALECT_MEMCACHED_PROXY,
	DIALECT_MEMLANE,
	DIALECT_MEMCACHED,
	DIALECT_CLASSIC, // get, set and delete, which every server and router understands
};

#define ROUTER_TYPES "twemproxy|mcrouter|memcached-proxy"

// The parts of the protocol that one kind of server or router understands.
struct dialect {
	const char *name;
	bool meta; // mg and ms, and with them the leases of `mg N`
	bool lease_get;
	bool holdoff;
	bool versions;
	bool wide_flags; // of 64 bits
	bool ketama; // a router that places keys as our ketama does, so that reads can bypass it
};

// A server or a router. Two names of one address are one endpoint.
struct endpoint {
	struct memlane_server public; // first, so that a pointer to it is one to the endpoint
	struct host_port name;
	union socket_address address;
	const struct dialect *dialect; // a router's; NULL if it is to be learned from `version`
	const struct cluster *cluster; // NULL if it serves only the region as a whole
};

enum server_pool_kind {
	SERVER_POOL_DATA,
	SERVER_POOL_GUTTER,
	SERVER_POOL_MARKERS,
};

// A [pool], [gutter] or [markers] section: servers that share keys.
struct server_pool {
	const char *name;
	enum server_pool_kind kind;
	unsigned line; // in the file, for messages
	const struct cluster *cluster; // NULL if all clusters of the region share it
	const char *region;
	size_t prefix_count; // 0 if it takes the keys that match no prefix
	struct span *prefixes;
	const struct placement *placement;
	size_t replica_count;
	struct ring replicas[REPLICA_LIMIT];
	const struct endpoint *router;
	bool tcp_only;
	uint32_t ttl_s; // of a gutter's values, or of markers
};

struct prefix_route {
	struct span prefix;
	const struct server_pool *server_pool;
};

struct cluster {
	size_t index;
	const char *name;
	const char *region;
	unsigned line; // in the file, for messages
	enum memlane_mode mode;
	const char *warm_name, *fallback_name; // as the file has them
	const struct cluster *warm, *fallback;
	size_t route_count;
	struct prefix_route *routes; // the longest prefix first, and the empty one last
	const struct server_pool *gutter, *regional_gutter, *markers;
};

struct memlane_config {
	char *path;
	char *spool_directory; // NULL if missed deletes are kept only in memory
	struct history *history; // of that directory; NULL if there is none
	struct config file; // owns the names and the prefixes
	struct client_settings settings;
	size_t cluster_count, server_pool_count, endpoint_count;
	struct cluster clusters[CLUSTER_LIMIT];
	struct server_pool *server_pools[SERVER_POOL_LIMIT];
	struct endpoint *endpoints[ENDPOINT_LIMIT];
};

static inline const struct endpoint *endpoint_of(const struct memlane_server *server) {
	return (const struct endpoint *)server;
}

static inline bool names_equal(const char *left, const char *right) {
	return strcasecmp(left, right) == 0;
}

static inline bool server_pool_serves(const struct server_pool *server_pool,
				      const struct cluster *cluster) {
	return server_pool->cluster != NULL ? server_pool->cluster == cluster
					    : names_equal(server_pool->region, cluster->region);
}

const struct dialect *dialect_of(enum dialect_name name);

// NULL if there is none of that name. A NULL name asks for the file's default.
const struct cluster *cluster_find(const struct memlane_config *config, const char *name);
// The same, with a message if there is none.
int cluster_choose(const struct memlane_config *config, const char *name,
		   const struct cluster **cluster, struct error *error);

// The server pool with the longest prefix that matches the key.
const struct server_pool *cluster_server_pool(const struct cluster *cluster, struct span key);
// The gutter that takes the keys of this server pool's failed servers, or NULL.
const struct server_pool *cluster_gutter(const struct cluster *cluster,
					 const struct server_pool *server_pool);

// Whether the router places keys in a way of its own, so that every request must go through it.
static inline bool server_pool_is_behind_router(const struct server_pool *server_pool) {
	return server_pool->router != NULL && !server_pool->router->dialect->ketama;
}

// How many copies of a key a client can address: one for each replica, or just the router.
static inline size_t server_pool_copies(const struct server_pool *server_pool) {
	return server_pool_is_behind_router(server_pool) ? 1 : server_pool->replica_count;
}

// The server or router that holds one of those copies.
const struct endpoint *server_pool_owner(const struct server_pool *server_pool, size_t copy,
					 struct hashed_key *key);

// Also of NULL.
void server_pool_free(struct server_pool *server_pool);

// The router that forwards this write to the key's owner, or NULL if it goes straight there.
const struct endpoint *server_pool_write_router(const struct server_pool *server_pool,
						const struct memlane_request *request,
						bool is_cold);

// Finds the servers of this config that held the key under an earlier one, in `home` or elsewhere
// in its region, and do not own it now. A write must delete the key there, or the old value would
// be read if the key moved back. Stores up to `capacity`, each once, and returns how many it
// stored.
size_t config_former_owners(const struct memlane_config *config, const struct cluster *home,
			    struct hashed_key *key, const struct endpoint **owners,
			    size_t capacity);

// Names the key's remote marker in `storage`.
struct span marker_key(struct span key, char storage[MEMLANE_KEY_LIMIT_BYTES]);
