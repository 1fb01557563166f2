// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Which servers a key belongs to.

#include "libmemlane/topology/topology.h"

#include "libmemlane/abi.h"

#include <errno.h>
#include <md5.h>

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

const struct pool *cluster_pool(const struct cluster *cluster, struct span key) {
	const struct prefix_route *route = cluster->routes;
	while (!span_starts_with(key, route->prefix))
		route++;
	return route->pool;
}

const struct pool *cluster_gutter(const struct cluster *cluster, const struct pool *pool) {
	bool regional =
		pool->cluster == NULL ? cluster->regional_gutter != NULL : cluster->gutter == NULL;
	return regional ? cluster->regional_gutter : cluster->gutter;
}

const struct endpoint *pool_server(const struct pool *pool, size_t replica,
				   struct placed_key *key) {
	const struct ring *ring = &pool->replicas[replica];
	if (ring->member_count == 1)
		return ring->members[0].endpoint;
	if (!key->has_position)
		*key = (struct placed_key){key->text, true, ring_position(key->text)};
	return ring_find(ring, key->position)->endpoint;
}

// Only twemproxy carries writes alone, and it hangs up on a hold-off or a meta command. In a cold
// cluster any write may need a hold-off, since a set that is late becomes a delete.
const struct endpoint *pool_carrier(const struct pool *pool, const struct memlane_request *request,
				    bool is_cold) {
	bool is_plain = request->version == 0 && request->flags <= UINT32_MAX &&
			(request->verb == MEMLANE_SET || request->verb == MEMLANE_ADD ||
			 (request->verb == MEMLANE_DELETE && request->holdoff_s == 0));
	bool carries = is_plain && !is_cold && !(request->options & MEMLANE_DIRECT);
	return carries && !pool_is_behind_router(pool) ? pool->router : NULL;
}

struct span marker_key(struct span key, char storage[MEMLANE_KEY_LIMIT_BYTES]) {
	char *rest = mempcpy(storage, MARKER_PREFIX, strlen(MARKER_PREFIX));
	if (strlen(MARKER_PREFIX) + key.length > MEMLANE_KEY_LIMIT_BYTES) {
		MD5Data((const uint8_t *)key.data, key.length, rest);
		return span_of(storage);
	}
	memcpy(rest, key.data, key.length);
	return (struct span){storage, strlen(MARKER_PREFIX) + key.length};
}

bool memlane_key_is_valid(const char *key, size_t key_length) {
	if (key == NULL || key_length == 0 || key_length > MEMLANE_KEY_LIMIT_BYTES)
		return false;
	bool valid = true;
	for (size_t i = 0; i < key_length; i++)
		valid &= (unsigned char)key[i] > ' ' && key[i] != '\x7f';
	return valid;
}

struct owners {
	size_t count;
	const struct memlane_server *servers[CLUSTER_LIMIT * REPLICA_LIMIT];
};

static void add_owners(struct owners *owners, const struct pool *pool,
		       const struct memlane_request *request, struct placed_key *key) {
	bool is_cold = pool->cluster != NULL && pool->cluster->mode == MEMLANE_COLD;
	const struct endpoint *carrier = pool_carrier(pool, request, is_cold);
	for (size_t copy = 0; copy < pool_copies(pool); copy++) {
		const struct endpoint *owner = carrier ? carrier : pool_owner(pool, copy, key);
		size_t i = 0;
		while (i < owners->count && owners->servers[i] != &owner->public)
			i++;
		if (i == owners->count)
			owners->servers[owners->count++] = &owner->public;
	}
}

static void find_owners(struct owners *owners, const struct memlane_config *config,
			const struct cluster *home, const struct memlane_request *request) {
	struct placed_key key = {.text = {request->key, request->key_length}};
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
			add_owners(owners, cluster_pool(cluster, key.text), request, &key);
	}
}

size_t memlane_config_owners(const struct memlane_config *config, const char *cluster,
			     const struct memlane_request *request,
			     const struct memlane_server **servers, size_t capacity) {
	const struct cluster *home = cluster_find(config, cluster);
	struct memlane_request copy;
	if (home == NULL || !request_import(&copy, request) || copy.verb == MEMLANE_FLUSH)
		return 0;
	struct owners owners;
	owners.count = 0;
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
