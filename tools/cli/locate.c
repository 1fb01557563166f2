// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/cluster_options.h"
#include "cli/commands.h"
#include "common/base/buffer.h"
#include "libmemlane/topology/topology.h"

#include <errno.h>
#include <stdio.h>

static const struct option_row rows[] = {CLUSTER_OPTION_ROWS(0)};
static const struct option_table table = {
	"memlane locate", "KEY...",
	"Print a line 'KEY ROLE POOL SERVER' for each server that a key may be on. The roles are\n"
	"owner, replica, router, gutter, warm, fallback and marker. No server is asked.",
	rows, ARRAY_LENGTH(rows)};

static void print_line(struct span key, const char *role, const struct pool *pool,
		       const struct endpoint *endpoint) {
	char storage[4 * MEMLANE_KEY_LIMIT_BYTES + 1];
	struct buffer shown = buffer_fixed(storage, sizeof(storage));
	buffer_append_escaped(&shown, key);
	printf("%.*s %s %s %s\n", SPAN_FORMAT(shown), role, pool->name, endpoint->public.name);
}

// Behind a router with a hash of its own, we cannot say which server has the key.
static void print_pool(struct span key, const char *role, const struct pool *pool,
		       struct placed_key *placed) {
	for (size_t copy = 0; pool != NULL && copy < pool_copies(pool); copy++)
		print_line(key, role, pool, pool_owner(pool, copy, placed));
}

static void locate(const struct cluster *cluster, struct span key) {
	struct placed_key placed = {.text = key};
	const struct pool *pool = cluster_pool(cluster, key);
	if (!pool_is_behind_router(pool))
		print_pool(key, pool->replica_count > 1 ? "replica" : "owner", pool, &placed);
	if (pool->router != NULL)
		print_line(key, "router", pool, pool->router);
	print_pool(key, "gutter", cluster_gutter(cluster, pool), &placed);
	if (cluster->mode == MEMLANE_COLD && pool->cluster != NULL)
		print_pool(key, "warm", cluster_pool(cluster->warm, key), &placed);
	if (cluster->fallback != NULL && cluster_pool(cluster->fallback, key) != pool)
		print_pool(key, "fallback", cluster_pool(cluster->fallback, key), &placed);
	char storage[MEMLANE_KEY_LIMIT_BYTES];
	print_pool(key, "marker", cluster->markers,
		   &(struct placed_key){.text = marker_key(key, storage)});
}

static int run(struct cluster_session *session, int argc, char **argv, struct error *error) {
	struct cluster_choice choice = {0};
	int first = options_parse(&table, &choice, argc, argv, error);
	if (first == argc)
		return error_set(error, -EINVAL, "usage: memlane locate --cluster FILE KEY...");
	int status = first < 0 ? first : cluster_session_load(session, &choice, error);
	for (int i = first; status == 0 && i < argc; i++)
		status = cluster_check_key(argv[i], error);
	for (int i = first; status == 0 && i < argc; i++)
		locate(cluster_find(session->config, choice.name), span_of(argv[i]));
	return status;
}

int locate_main(int argc, char **argv) {
	struct cluster_session session = {0};
	struct error error;
	int status = run(&session, argc, argv, &error);
	cluster_session_close(&session);
	return cluster_command_conclude(status, &error);
}
