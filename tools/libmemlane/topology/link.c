// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What can only be worked out, or found wrong, once the whole file is read.

#include "libmemlane/topology/build.h"

#include <stdlib.h>

// With one cluster, or for markers one region, a pool need not say where it is.
static int place_pool(const struct memlane_config *config, struct pool *pool, struct error *error) {
	if (pool->cluster == NULL && pool->region == NULL) {
		for (size_t i = 1; i < config->cluster_count; i++)
			if (pool->kind != POOL_MARKERS ||
			    !names_equal(config->clusters[i].region, config->clusters[0].region))
				return error_set(error, -EINVAL, "say where '%s' is, with %s",
						 pool->name,
						 pool->kind == POOL_MARKERS
							 ? "'region = NAME'"
							 : "'cluster = NAME' or 'region = NAME'");
		pool->region = config->clusters[0].region;
		pool->cluster = pool->kind == POOL_MARKERS ? NULL : &config->clusters[0];
	}
	if (pool->cluster != NULL)
		pool->region = pool->cluster->region;
	for (size_t i = 0; i < config->cluster_count; i++)
		if (pool_serves(pool, &config->clusters[i]))
			return 0;
	return error_set(error, -EINVAL,
			 "no cluster is in region '%s'; add 'region = %s' to a [cluster NAME]",
			 pool->region, pool->region);
}

static int claim_endpoint(struct memlane_config *config, const struct pool *pool, size_t index,
			  struct error *error) {
	struct endpoint *endpoint = config->endpoints[index];
	if (endpoint->public.region != NULL && !names_equal(endpoint->public.region, pool->region))
		return error_set(error, -EINVAL, "%s is in region '%s' too; keep it to one",
				 endpoint->public.name, endpoint->public.region);
	endpoint->public.region = pool->region;
	if (endpoint->cluster == NULL)
		endpoint->cluster = pool->cluster;
	return 0;
}

// twemproxy has one ring on a port. The others route by prefix, but for one cluster.
static int claim_router(struct memlane_config *config, const struct pool *pool,
			struct error *error) {
	const struct endpoint *router = pool->router;
	for (struct pool *const *other = config->pools; *other != pool; other++)
		if ((*other)->router == router &&
		    (router->router->ketama ||
		     (pool->cluster && (*other)->cluster && pool->cluster != (*other)->cluster)))
			return error_set(error, -EINVAL,
					 "%s already routes pool '%s'; give this one another port",
					 router->public.name, (*other)->name);
	return claim_endpoint(config, pool, router->public.index, error);
}

static int link_pool(struct memlane_config *config, struct pool *pool, struct error *error) {
	int status = place_pool(config, pool, error);
	for (size_t replica = 0; replica < pool->replica_count && status == 0; replica++) {
		struct ring *ring = &pool->replicas[replica];
		status = ring_build(ring) ? 0 : out_of_memory(error);
		for (size_t i = 0; i < ring->member_count && status == 0; i++)
			status = claim_endpoint(config, pool,
						ring->members[i].endpoint->public.index, error);
	}
	return status < 0 || pool->router == NULL ? status : claim_router(config, pool, error);
}

static int attach_special(struct cluster *cluster, const struct pool *pool, struct error *error) {
	const struct pool **slot = pool->kind == POOL_MARKERS ? &cluster->markers
				   : pool->cluster != NULL    ? &cluster->gutter
							      : &cluster->regional_gutter;
	if (*slot != NULL)
		return error_set(error, -EINVAL, "'%s' already does this job; join the two",
				 (*slot)->name);
	*slot = pool;
	return 0;
}

static int attach_routes(struct cluster *cluster, const struct pool *pool, struct error *error) {
	size_t count = MAX(pool->prefix_count, 1);
	struct prefix_route *routes =
		reallocarray(cluster->routes, cluster->route_count + count, sizeof(*routes));
	if (routes == NULL)
		return out_of_memory(error);
	cluster->routes = routes;
	for (size_t i = 0; i < count; i++)
		routes[cluster->route_count++] = (struct prefix_route){
			pool->prefix_count ? pool->prefixes[i] : SPAN(""), pool};
	return 0;
}

static int compare_routes(const void *left_pointer, const void *right_pointer) {
	const struct prefix_route *left = left_pointer;
	const struct prefix_route *right = right_pointer;
	if (left->prefix.length != right->prefix.length)
		return left->prefix.length > right->prefix.length ? -1 : 1;
	int order = memcmp(left->prefix.data, right->prefix.data, left->prefix.length);
	return order != 0 ? order : (int)left->pool->line - (int)right->pool->line;
}

static int sort_routes(const struct config *file, struct cluster *cluster, struct error *error) {
	struct prefix_route *routes = cluster->routes;
	size_t count = cluster->route_count;
	if (count > 0)
		qsort(routes, count, sizeof(*routes), compare_routes);
	for (size_t i = 1; i < count; i++) {
		if (!span_equal(routes[i - 1].prefix, routes[i].prefix))
			continue;
		if (routes[i].prefix.length == 0)
			return config_refuse(
				file, routes[i].pool->line, error,
				"pool '%s' already takes the keys with no prefix; give "
				"this one 'prefix = ...' or another cluster",
				routes[i - 1].pool->name);
		return config_refuse(file, routes[i].pool->line, error,
				     "pool '%s' already has the prefix '%.*s'; remove one",
				     routes[i - 1].pool->name, SPAN_FORMAT(routes[i].prefix));
	}
	if (count == 0 || routes[count - 1].prefix.length > 0)
		return config_refuse(file, cluster->line, error,
				     "cluster '%s' needs a [pool NAME] with servers and no prefix, "
				     "for all other keys",
				     cluster->name);
	return 0;
}

// Another region's caches follow another database, and must not be filled from ours.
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

static int link_neighbours(const struct memlane_config *config, struct cluster *cluster,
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

static int link_cluster(const struct memlane_config *config, struct cluster *cluster,
			struct error *error) {
	for (size_t i = 0; i < config->pool_count; i++) {
		const struct pool *pool = config->pools[i];
		if (pool_serves(pool, cluster) &&
		    (pool->kind == POOL_DATA ? attach_routes : attach_special)(cluster, pool,
									       error) < 0)
			return config_blame(&config->file, pool->line, error);
	}
	if (link_neighbours(config, cluster, error) < 0)
		return config_blame(&config->file, cluster->line, error);
	return sort_routes(&config->file, cluster, error);
}

static int check_home(const struct memlane_config *config, struct error *error) {
	const struct cluster *home;
	if (cluster_choose(config, config->settings.cluster, &home, error) == 0)
		return 0;
	const struct config_entry *entry = config->file.entries;
	while (entry->value != config->settings.cluster)
		entry = entry->next;
	return config_blame(&config->file, entry->line, error);
}

int topology_link(struct memlane_config *config, struct error *error) {
	struct cluster *only;
	if (config->cluster_count == 0 &&
	    cluster_declare(config, DEFAULT_NAME, 1, &only, error) < 0)
		return -EINVAL;
	for (size_t i = 0; i < config->pool_count; i++)
		if (link_pool(config, config->pools[i], error) < 0)
			return config_blame(&config->file, config->pools[i]->line, error);
	for (size_t i = 0; i < config->cluster_count; i++)
		if (link_cluster(config, &config->clusters[i], error) < 0)
			return -EINVAL;
	return check_home(config, error);
}
