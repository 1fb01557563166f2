// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/topology/assemble.h"

#include <stdlib.h>

// A server pool need not name its cluster if the file has only one. Markers, which belong to a
// region, need not name that if there is only one region.
static int place_server_pool(const struct memlane_config *config, struct server_pool *server_pool,
			     struct error *error) {
	if (server_pool->cluster == NULL && server_pool->region == NULL) {
		for (size_t i = 1; i < config->cluster_count; i++)
			if (server_pool->kind != SERVER_POOL_MARKERS ||
			    !names_equal(config->clusters[i].region, config->clusters[0].region))
				return error_set(error, -EINVAL, "say where '%s' is, with %s",
						 server_pool->name,
						 server_pool->kind == SERVER_POOL_MARKERS
							 ? "'region = NAME'"
							 : "'cluster = NAME' or 'region = NAME'");
		server_pool->region = config->clusters[0].region;
		server_pool->cluster =
			server_pool->kind == SERVER_POOL_MARKERS ? NULL : &config->clusters[0];
	}
	if (server_pool->cluster != NULL)
		server_pool->region = server_pool->cluster->region;
	for (size_t i = 0; i < config->cluster_count; i++)
		if (server_pool_serves(server_pool, &config->clusters[i]))
			return 0;
	return error_set(error, -EINVAL,
			 "no cluster is in region '%s'; add 'region = %s' to a [cluster NAME]",
			 server_pool->region, server_pool->region);
}

static int claim_endpoint(struct memlane_config *config, const struct server_pool *server_pool,
			  size_t index, struct error *error) {
	struct endpoint *endpoint = config->endpoints[index];
	if (endpoint->public.region != NULL &&
	    !names_equal(endpoint->public.region, server_pool->region))
		return error_set(error, -EINVAL, "%s is in region '%s' too; keep it to one",
				 endpoint->public.name, endpoint->public.region);
	endpoint->public.region = server_pool->region;
	if (endpoint->cluster == NULL)
		endpoint->cluster = server_pool->cluster;
	return 0;
}

// twemproxy serves one ring on a port, so two server pools cannot share it. The other routers
// choose by prefix, so they can be shared within one cluster.
static int claim_router(struct memlane_config *config, const struct server_pool *server_pool,
			struct error *error) {
	const struct endpoint *router = server_pool->router;
	for (struct server_pool *const *other = config->server_pools; *other != server_pool;
	     other++)
		if ((*other)->router == router &&
		    (router->dialect->ketama || (server_pool->cluster && (*other)->cluster &&
						 server_pool->cluster != (*other)->cluster)))
			return error_set(error, -EINVAL,
					 "%s already routes pool '%s'; give this one another port",
					 router->public.name, (*other)->name);
	return claim_endpoint(config, server_pool, router->public.index, error);
}

static int assemble_server_pool(struct memlane_config *config, struct server_pool *server_pool,
				struct error *error) {
	int status = place_server_pool(config, server_pool, error);
	for (size_t replica = 0; replica < server_pool->replica_count && status == 0; replica++) {
		struct ring *ring = &server_pool->replicas[replica];
		status = ring_build(ring) ? 0 : out_of_memory(error);
		for (size_t i = 0; i < ring->member_count && status == 0; i++)
			status = claim_endpoint(config, server_pool,
						ring->members[i].endpoint->public.index, error);
	}
	return status < 0 || server_pool->router == NULL ? status
							 : claim_router(config, server_pool, error);
}

static int attach_gutter_or_markers(struct cluster *cluster, const struct server_pool *server_pool,
				    struct error *error) {
	const struct server_pool **slot =
		server_pool->kind == SERVER_POOL_MARKERS ? &cluster->markers
		: server_pool->cluster != NULL           ? &cluster->gutter
							 : &cluster->regional_gutter;
	if (*slot != NULL)
		return error_set(error, -EINVAL, "'%s' already does this job; join the two",
				 (*slot)->name);
	*slot = server_pool;
	return 0;
}

static int attach_routes(struct cluster *cluster, const struct server_pool *server_pool,
			 struct error *error) {
	size_t count = MAX(server_pool->prefix_count, 1);
	struct prefix_route *routes =
		reallocarray(cluster->routes, cluster->route_count + count, sizeof(*routes));
	if (routes == NULL)
		return out_of_memory(error);
	cluster->routes = routes;
	for (size_t i = 0; i < count; i++)
		routes[cluster->route_count++] = (struct prefix_route){
			server_pool->prefix_count ? server_pool->prefixes[i] : SPAN(""),
			server_pool};
	return 0;
}

// The longest prefix first. Equal prefixes, which are an error, end up side by side.
static int compare_routes(const void *left_pointer, const void *right_pointer) {
	const struct prefix_route *left = left_pointer;
	const struct prefix_route *right = right_pointer;
	if (left->prefix.length != right->prefix.length)
		return left->prefix.length > right->prefix.length ? -1 : 1;
	int order = memcmp(left->prefix.data, right->prefix.data, left->prefix.length);
	return order != 0 ? order : (int)left->server_pool->line - (int)right->server_pool->line;
}

void cluster_sort_routes(struct cluster *cluster) {
	if (cluster->route_count > 0)
		qsort(cluster->routes, cluster->route_count, sizeof(*cluster->routes),
		      compare_routes);
}

static int sort_routes(const struct config *file, struct cluster *cluster, struct error *error) {
	struct prefix_route *routes = cluster->routes;
	size_t count = cluster->route_count;
	cluster_sort_routes(cluster);
	for (size_t i = 1; i < count; i++) {
		if (!span_equal(routes[i - 1].prefix, routes[i].prefix))
			continue;
		if (routes[i].prefix.length == 0)
			return config_refuse(
				file, routes[i].server_pool->line, error,
				"pool '%s' already takes the keys with no prefix; give "
				"this one 'prefix = ...' or another cluster",
				routes[i - 1].server_pool->name);
		return config_refuse(file, routes[i].server_pool->line, error,
				     "pool '%s' already has the prefix '%.*s'; remove one",
				     routes[i - 1].server_pool->name,
				     SPAN_FORMAT(routes[i].prefix));
	}
	if (count == 0 || routes[count - 1].prefix.length > 0)
		return config_refuse(file, cluster->line, error,
				     "cluster '%s' needs a [pool NAME] with servers and no prefix, "
				     "for all other keys",
				     cluster->name);
	return 0;
}

// Another region's caches follow another database, so values must never be copied from there.
static int find_neighbour(const struct memlane_config *config, const struct cluster *cluster,
			  const char *key, const char *name, const struct cluster **neighbour,
			  struct error *error) {
	*neighbour = cluster_find(config, name);
	if (*neighbour == NULL || *neighbour == cluster ||
	    !names_equal((*neighbour)->region, cluster->region))
		return error_set(error, -EINVAL,
				 "%s must name another cluster of region '%s', not '%.60s'", key,
				 cluster->region, name);
	return 0;
}

static const struct cluster *next_in_region(const struct memlane_config *config,
					    const struct cluster *cluster) {
	for (size_t step = 1; step < config->cluster_count; step++) {
		const struct cluster *next =
			&config->clusters[(cluster->index + step) % config->cluster_count];
		if (names_equal(next->region, cluster->region))
			return next;
	}
	return NULL;
}

static int find_neighbours(const struct memlane_config *config, struct cluster *cluster,
			   struct error *error) {
	if (cluster->fallback_name == NULL)
		cluster->fallback = next_in_region(config, cluster);
	else if (!names_equal(cluster->fallback_name, "none") &&
		 find_neighbour(config, cluster, "fallback", cluster->fallback_name,
				&cluster->fallback, error) < 0)
		return -EINVAL;
	if (cluster->warm_name != NULL)
		return find_neighbour(config, cluster, "warm-from", cluster->warm_name,
				      &cluster->warm, error);
	if (cluster->mode == MEMLANE_COLD)
		return error_set(error, -EINVAL, "a cold cluster needs 'warm-from = CLUSTER'");
	return 0;
}

static int assemble_cluster(const struct memlane_config *config, struct cluster *cluster,
			    struct error *error) {
	for (size_t i = 0; i < config->server_pool_count; i++) {
		const struct server_pool *server_pool = config->server_pools[i];
		if (server_pool_serves(server_pool, cluster) &&
		    (server_pool->kind == SERVER_POOL_DATA
			     ? attach_routes
			     : attach_gutter_or_markers)(cluster, server_pool, error) < 0)
			return config_blame(&config->file, server_pool->line, error);
	}
	if (find_neighbours(config, cluster, error) < 0)
		return config_blame(&config->file, cluster->line, error);
	return sort_routes(&config->file, cluster, error);
}

int topology_assemble(struct memlane_config *config, struct error *error) {
	if (config->cluster_count == 0)
		config->clusters[config->cluster_count++] =
			(struct cluster){.name = DEFAULT_NAME, .region = DEFAULT_NAME, .line = 1};
	for (size_t i = 0; i < config->server_pool_count; i++)
		if (assemble_server_pool(config, config->server_pools[i], error) < 0)
			return config_blame(&config->file, config->server_pools[i]->line, error);
	for (size_t i = 0; i < config->cluster_count; i++)
		if (assemble_cluster(config, &config->clusters[i], error) < 0)
			return -EINVAL;
	const struct cluster *home;
	if (cluster_choose(config, config->settings.cluster, &home, error) < 0)
		return config_blame_value(&config->file, config->settings.cluster, error);
	return 0;
}
