// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/targets.h"

#include "libmemlane/topology/topology.h"

#include <stdlib.h>

static void mark_members(const struct server_pool *server_pool, bool *is_chosen) {
	for (size_t replica = 0; replica < server_pool->replica_count; replica++) {
		const struct ring *ring = &server_pool->replicas[replica];
		for (size_t i = 0; i < ring->member_count; i++)
			is_chosen[ring->members[i].endpoint->public.index] = true;
	}
}

// A server may be in several pools, and must be asked only once. A NULL cluster stands for all.
static void add_servers(struct targets *targets, const struct cluster *cluster) {
	const struct memlane_config *config = targets->config;
	bool is_chosen[ENDPOINT_LIMIT] = {0};
	for (size_t i = 0; i < config->server_pool_count; i++)
		if (cluster == NULL || server_pool_serves(config->server_pools[i], cluster))
			mark_members(config->server_pools[i], is_chosen);
	for (size_t i = 0; i < config->endpoint_count; i++)
		if (is_chosen[i])
			targets->names[targets->count++] = config->endpoints[i]->public.name;
}

static int load_cluster(struct targets *targets, const struct cluster_choice *choice,
			struct error *error) {
	struct memlane_error cause;
	targets->config = memlane_config_load(choice->path, &cause);
	if (targets->config == NULL)
		return error_set(error, -EINVAL, "%s", cause.text);
	if (!credentials_are_given(targets->credentials))
		targets->credentials = &targets->config->settings.credentials;
	const struct cluster *cluster = NULL;
	int status =
		choice->name ? cluster_choose(targets->config, choice->name, &cluster, error) : 0;
	if (status < 0)
		return status;
	add_servers(targets, cluster);
	if (targets->count == 0)
		return error_set(error, -EINVAL,
				 "%s names only routers; list the servers behind them in its pools",
				 choice->path);
	return 0;
}

int targets_load(struct targets *targets, const struct target_choice *choice, struct error *error) {
	*targets = (struct targets){.credentials = &choice->credentials};
	if (choice->cluster.path != NULL && choice->server != NULL)
		return error_set(error, -EINVAL, "give either --server or --cluster");
	if (choice->cluster.path == NULL && choice->cluster.name != NULL)
		return error_set(error, -EINVAL, "--from needs --cluster FILE");
	targets->names = calloc(ENDPOINT_LIMIT, sizeof(*targets->names));
	if (targets->names == NULL)
		return out_of_memory(error);
	if (choice->cluster.path != NULL)
		return load_cluster(targets, &choice->cluster, error);
	targets->names[targets->count++] = choice->server ? choice->server : DEFAULT_TARGET;
	return 0;
}

void targets_free(struct targets *targets) {
	free(targets->names);
	memlane_config_free(targets->config);
}

int targets_connect(const struct targets *targets, size_t index, struct remote *remote,
		    struct error *error) {
	return remote_open_as(remote, targets->names[index], targets->credentials, error);
}
