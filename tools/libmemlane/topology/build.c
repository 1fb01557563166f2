// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A config's life, and the lists in it.

#include "libmemlane/topology/build.h"

#include "libmemlane/abi.h"

#include <stdlib.h>

#define SEPARATORS " \t,"
#define PREFIXES_LIMIT 1024

static struct span take_listed(const char **words) {
	*words += strspn(*words, SEPARATORS);
	struct span word = {*words, strcspn(*words, SEPARATORS)};
	*words += word.length;
	return word;
}

int cluster_declare(struct memlane_config *config, const char *name, unsigned line,
		    struct cluster **cluster, struct error *error) {
	const struct cluster *known = cluster_find(config, name);
	size_t index = known != NULL ? known->index : config->cluster_count;
	if (index == CLUSTER_LIMIT)
		return error_set(error, -E2BIG, "a file holds %d clusters at most", CLUSTER_LIMIT);
	*cluster = &config->clusters[index];
	if (known == NULL)
		config->clusters[config->cluster_count++] = (struct cluster){
			.index = index, .name = name, .region = DEFAULT_NAME, .line = line};
	return 0;
}

int pool_declare(struct memlane_config *config, const char *name, struct pool **pool,
		 struct error *error) {
	for (size_t i = 0; i < config->pool_count; i++)
		if (names_equal(config->pools[i]->name, name))
			return error_set(error, -EEXIST, "line %u already has '%s'; rename one",
					 config->pools[i]->line, name);
	if (config->pool_count == POOLS_LIMIT)
		return error_set(error, -E2BIG, "a file holds %d pools at most", POOLS_LIMIT);
	*pool = calloc(1, sizeof(**pool));
	if (*pool == NULL)
		return out_of_memory(error);
	(*pool)->name = name;
	config->pools[config->pool_count++] = *pool;
	return 0;
}

static int endpoint_add(struct memlane_config *config, struct endpoint *draft,
			struct error *error) {
	if (config->endpoint_count == ENDPOINT_LIMIT)
		return error_set(error, -E2BIG, "a file holds %d servers at most", ENDPOINT_LIMIT);
	struct endpoint *endpoint = malloc(sizeof(*endpoint));
	if (endpoint == NULL)
		return out_of_memory(error);
	*endpoint = *draft;
	endpoint->public = (struct memlane_server){.index = config->endpoint_count,
						   .name = host_port_format(&draft->name),
						   .is_router = draft->router != NULL};
	config->endpoints[config->endpoint_count++] = endpoint;
	return endpoint->public.name != NULL ? 0 : out_of_memory(error);
}

static int endpoint_declare(struct memlane_config *config, struct span word,
			    const struct dialect *router, struct ring_member *member,
			    struct error *error) {
	struct endpoint draft = {.router = router};
	int status = server_address_parse(&draft.name, &draft.weight, word, error);
	if (status < 0 || (status = host_port_resolve(&draft.name, &draft.address, error)) < 0)
		return status;
	size_t i = 0;
	while (i < config->endpoint_count &&
	       !socket_address_equal(&config->endpoints[i]->address, &draft.address))
		i++;
	if (i == config->endpoint_count && (status = endpoint_add(config, &draft, error)) < 0)
		return status;
	*member = (struct ring_member){draft.name, draft.weight, config->endpoints[i]};
	if (member->endpoint->router != router)
		return error_set(error, -EINVAL, "%s is already a %s; give each its own port",
				 member->endpoint->public.name,
				 member->endpoint->router ? member->endpoint->router->name
							  : "server");
	return 0;
}

static bool pool_has(const struct pool *pool, const struct endpoint *endpoint) {
	for (const struct ring *ring = pool->replicas; ring < pool->replicas + REPLICA_LIMIT;
	     ring++)
		for (size_t i = 0; i < ring->member_count; i++)
			if (ring->members[i].endpoint == endpoint)
				return true;
	return false;
}

int pool_add_servers(struct memlane_config *config, struct pool *pool, size_t replica,
		     const char *words, struct error *error) {
	if (replica == REPLICA_LIMIT)
		return error_set(error, -E2BIG, "a pool has %d replicas at most", REPLICA_LIMIT);
	struct ring *ring = &pool->replicas[replica];
	pool->replica_count = replica + 1;
	for (struct span word; (word = take_listed(&words)).length > 0;) {
		struct ring_member member;
		int status = endpoint_declare(config, word, NULL, &member, error);
		if (status < 0)
			return status;
		if (pool_has(pool, member.endpoint))
			return error_set(error, -EEXIST,
					 "%s is in this pool twice; give it a :WEIGHT instead",
					 member.endpoint->public.name);
		struct ring_member *members =
			reallocarray(ring->members, ring->member_count + 1, sizeof(*members));
		if (members == NULL)
			return out_of_memory(error);
		ring->members = members;
		ring->members[ring->member_count++] = member;
	}
	return ring->member_count > 0 ? 0 : error_set(error, -EINVAL, "list a server as HOST:PORT");
}

int pool_add_prefixes(struct pool *pool, const char *words, struct error *error) {
	for (struct span word; (word = take_listed(&words)).length > 0;) {
		if (!memlane_key_is_valid(word.data, word.length) ||
		    word.data[word.length - 1] == '*' || strchr("\"'", word.data[0]) != NULL)
			return error_set(
				error, -EINVAL,
				"'%.*s' is not a prefix; write the start of a key, without "
				"quotes or a *",
				(int)MIN(word.length, 80), word.data);
		if (pool->prefix_count == PREFIXES_LIMIT)
			return error_set(error, -E2BIG, "a pool has %d prefixes at most",
					 PREFIXES_LIMIT);
		struct span *prefixes =
			reallocarray(pool->prefixes, pool->prefix_count + 1, sizeof(*prefixes));
		if (prefixes == NULL)
			return out_of_memory(error);
		pool->prefixes = prefixes;
		pool->prefixes[pool->prefix_count++] = word;
	}
	return pool->prefix_count > 0 ? 0 : error_set(error, -EINVAL, "list the start of a key");
}

int pool_set_router(struct memlane_config *config, struct pool *pool, const char *text,
		    enum dialect_name type, struct error *error) {
	struct ring_member member;
	int status = endpoint_declare(config, span_of(text), dialect_of(type), &member, error);
	if (status == 0)
		pool->router = member.endpoint;
	return status;
}

static int read_file(struct memlane_config *config, const char *path, struct error *error) {
	config->path = strdup(path);
	if (config->path == NULL)
		return out_of_memory(error);
	int status = config_load(&config->file, config->path, error);
	if (status < 0 && status != -EINVAL)
		return error_set(error, status, "cannot read the cluster file %s: %s", path,
				 strerror(-status));
	return status < 0 ? status : sections_read(config, error);
}

static int read_servers(struct memlane_config *config, const char *servers, struct error *error) {
	struct pool *pool;
	config->file.path = "servers";
	int status = pool_declare(config, DEFAULT_NAME, &pool, error);
	return status < 0 ? status : pool_add_servers(config, pool, 0, servers, error);
}

static struct memlane_config *config_make(int (*read)(struct memlane_config *config,
						      const char *source, struct error *error),
					  const char *source, struct memlane_error *public_error) {
	struct error error = {"out of memory"};
	struct memlane_config *config = calloc(1, sizeof(*config));
	if (config != NULL) {
		options_set_defaults(&client_option_table, &config->settings);
		if (read(config, source != NULL ? source : "", &error) == 0 &&
		    topology_link(config, &error) == 0)
			return config;
	}
	memlane_config_free(config);
	error_export(public_error, &error);
	return NULL;
}

struct memlane_config *memlane_config_load(const char *path, struct memlane_error *error) {
	return config_make(read_file, path, error);
}

struct memlane_config *memlane_config_of_servers(const char *servers, struct memlane_error *error) {
	return config_make(read_servers, servers, error);
}

void memlane_config_free(struct memlane_config *config) {
	if (config == NULL)
		return;
	for (size_t i = 0; i < config->cluster_count; i++)
		free(config->clusters[i].routes);
	for (size_t i = 0; i < config->pool_count; i++) {
		for (size_t replica = 0; replica < REPLICA_LIMIT; replica++)
			ring_free(&config->pools[i]->replicas[replica]);
		free(config->pools[i]->prefixes);
		free(config->pools[i]);
	}
	for (size_t i = 0; i < config->endpoint_count; i++) {
		free((char *)config->endpoints[i]->public.name);
		free(config->endpoints[i]);
	}
	config_free(&config->file);
	free(config->path);
	free(config);
}
