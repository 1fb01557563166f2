// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/routes.h"

#include <jansson.h>
#include <stdio.h>

static json_t *ring_route(json_t *pools, const struct pool *pool, size_t replica) {
	const struct ring *ring = &pool->replicas[replica];
	char name[NAME_LIMIT_BYTES + sizeof(".18446744073709551615")];
	snprintf(name, sizeof(name), pool->replica_count > 1 ? "%s.%zu" : "%s", pool->name,
		 replica + 1);
	uint32_t lightest = UINT32_MAX, heaviest = 1;
	for (size_t i = 0; i < ring->member_count; i++) {
		lightest = MIN(lightest, ring->members[i].weight);
		heaviest = MAX(heaviest, ring->members[i].weight);
	}
	json_t *servers = json_array(), *weights = json_array();
	for (size_t i = 0; i < ring->member_count; i++) {
		json_array_append_new(servers, json_string(ring->members[i].endpoint->public.name));
		json_array_append_new(weights,
				      json_real((double)ring->members[i].weight / heaviest));
	}
	json_object_set_new(pools, name, json_pack("{s:o}", "servers", servers));
	json_t *route = json_pack("{s:s,s:s}", "type", "PoolRoute", "pool", name);
	if (lightest != heaviest)
		json_object_set_new(
			route, "hash",
			json_pack("{s:s,s:O}", "hash_func", "WeightedCh3", "weights", weights));
	json_decref(weights);
	return route;
}

// A lease belongs to one replica, so its fill goes the way of the reads.
static json_t *replicas_route(json_t *pools, const struct pool *pool) {
	if (pool->replica_count == 1)
		return ring_route(pools, pool, 0);
	json_t *children = json_array();
	for (size_t replica = 0; replica < pool->replica_count; replica++)
		json_array_append_new(children, ring_route(pools, pool, replica));
	json_t *first = json_pack("{s:s,s:O}", "type", "FailoverRoute", "children", children);
	return json_pack("{s:s,s:{s:s,s:o},s:{s:O,s:O,s:o}}", "type", "OperationSelectorRoute",
			 "default_policy", "type", "AllSyncRoute", "children", children,
			 "operation_policies", "get", first, "lease-get", first, "lease-set",
			 first);
}

// A delete that only the gutter took must not pass for delivered.
static json_t *pool_route(json_t *pools, const struct cluster *cluster, const struct pool *pool) {
	json_t *normal = replicas_route(pools, pool);
	const struct pool *gutter = cluster_gutter(cluster, pool);
	if (gutter == NULL)
		return normal;
	json_t *spare = ring_route(pools, gutter, 0);
	return json_pack("{s:s,s:{s:s,s:O,s:O,s:i},s:{s:{s:s,s:[o,o]}}}", "type",
			 "OperationSelectorRoute", "default_policy", "type",
			 "FailoverWithExptimeRoute", "normal", normal, "failover", spare,
			 "failover_exptime", (int)gutter->ttl_s, "operation_policies", "delete",
			 "type", "AllSyncRoute", "children", normal, spare);
}

void print_mcrouter(const struct routing *routing) {
	routing_note(routing, "Run: mcrouter -p PORT --config-file FILE --server-timeout %u",
		     routing_timeout_ms(routing));
	routing_note(routing, "It has no ketama, so gets must cross it too, and cannot use UDP.");
	routing_note(routing,
		     "It cannot carry versions or meta commands, so nothing warms from it.");
	routing_note(routing,
		     "Fallback, warm-up and markers are libmemlane's, and are not in here.");
	json_t *pools = json_object(), *policies = json_object();
	json_t *route = json_pack("{s:s,s:O}", "type", "PrefixSelectorRoute", "policies", policies);
	for (size_t i = 0; i < routing->pool_count; i++) {
		const struct pool *pool = routing->pools[i];
		json_t *target = pool_route(pools, routing->cluster, pool);
		for (size_t prefix = 0; prefix < pool->prefix_count; prefix++)
			if (json_object_setn(policies, pool->prefixes[prefix].data,
					     pool->prefixes[prefix].length, target) < 0)
				routing_note(
					routing,
					"WARNING: a prefix of %s is not UTF-8, and is left out.",
					pool->name);
		if (pool->prefix_count == 0)
			json_object_set(route, "wildcard", target);
		json_decref(target);
	}
	json_t *whole = json_pack("{s:o,s:o}", "pools", pools, "route", route);
	json_dumpf(whole, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(whole);
	json_decref(policies);
}
