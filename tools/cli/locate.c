// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane locate`: which servers of a cluster file a key may be on.

#include "bench/cluster_options.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "common/base/buffer.h"
#include "libmemlane/topology/topology.h"

#include <stdio.h>

static const struct option_row rows[] = {CLUSTER_OPTION_ROWS(0)};
static const struct option_table table = {
	"memlane locate", "KEY...",
	"Print a line 'KEY ROLE POOL SERVER' for each server that a key may be on. The roles are\n"
	"owner, replica, router, gutter, warm, fallback and marker. No server is asked.",
	rows, ARRAY_LENGTH(rows)};

static void print_line(struct span key, const char *role, const struct server_pool *server_pool,
		       const struct endpoint *endpoint) {
	char storage[4 * MEMLANE_KEY_LIMIT_BYTES + 1];
	struct buffer shown = buffer_fixed(storage, sizeof(storage));
	buffer_append_escaped(&shown, key);
	printf("%.*s %s %s %s\n", SPAN_FORMAT(shown), role, server_pool->name,
	       endpoint->public.name);
}

// Does nothing for NULL. Behind a router with a hash of its own, the router is all that is known.
static void print_server_pool(struct span key, const char *role,
			      const struct server_pool *server_pool, struct hashed_key *hashed) {
	for (size_t copy = 0; server_pool != NULL && copy < server_pool_copies(server_pool); copy++)
		print_line(key, role, server_pool, server_pool_owner(server_pool, copy, hashed));
}

static void locate(const struct cluster *cluster, struct span key) {
	struct hashed_key hashed = {.text = key};
	const struct server_pool *server_pool = cluster_server_pool(cluster, key);
	if (!server_pool_is_behind_router(server_pool))
		print_server_pool(key, server_pool->replica_count > 1 ? "replica" : "owner",
				  server_pool, &hashed);
	if (server_pool->router != NULL)
		print_line(key, "router", server_pool, server_pool->router);
	print_server_pool(key, "gutter", cluster_gutter(cluster, server_pool), &hashed);
	if (cluster->mode == MEMLANE_COLD && server_pool->cluster != NULL)
		print_server_pool(key, "warm", cluster_server_pool(cluster->warm, key), &hashed);
	if (cluster->fallback != NULL && cluster_server_pool(cluster->fallback, key) != server_pool)
		print_server_pool(key, "fallback", cluster_server_pool(cluster->fallback, key),
				  &hashed);
	char storage[MEMLANE_KEY_LIMIT_BYTES];
	print_server_pool(key, "marker", cluster->markers,
			  &(struct hashed_key){.text = marker_key(key, storage)});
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
	return command_exit_status(status, &error);
}
