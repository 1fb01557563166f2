// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/routes.h"

#include "bench/cluster_options.h"
#include "cli/commands.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static const struct option_row rows[] = {CLUSTER_OPTION_ROWS(0)};
static const struct option_table table = {
	"memlane routes", "[" ROUTER_TYPES "]",
	"Print a router's configuration for one cluster of a cluster file. Its opening comment "
	"says\n"
	"what that router cannot do. Without a name, it is for the router that the file names.",
	rows, ARRAY_LENGTH(rows)};

static const struct {
	const char *comment;
	void (*print)(const struct routing *routing);
} routers[] = {
	[DIALECT_TWEMPROXY] = {"#", print_twemproxy},
	[DIALECT_MCROUTER] = {"//", print_mcrouter},
	[DIALECT_MEMCACHED_PROXY] = {"--", print_memcached_proxy},
};

void routing_note(const struct routing *routing, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	printf("%s ", routing->comment);
	vprintf(format, arguments);
	putchar('\n');
	va_end(arguments);
}

static void gather_pools(struct routing *routing) {
	const struct cluster *cluster = routing->cluster;
	for (size_t i = 0; i < routing->config->pool_count; i++) {
		const struct pool *pool = routing->config->pools[i];
		if (pool->kind == POOL_DATA && pool_serves(pool, cluster))
			routing->pools[routing->pool_count++] = pool;
	}
}

static int choose_router(struct routing *routing, const char *name, struct error *error) {
	for (size_t type = 0; type < ARRAY_LENGTH(routers); type++) {
		routing->router = (enum dialect_name)type;
		routing->comment = routers[type].comment;
		if (name != NULL && names_equal(name, dialect_of(routing->router)->name))
			return 0;
		for (size_t i = 0; name == NULL && i < routing->pool_count; i++)
			if (routing_is_named_by(routing, routing->pools[i]))
				return 0;
	}
	return error_set(error, -EINVAL, "name the router, as one of %s", ROUTER_TYPES);
}

// Clients that passed the router by would look for keys in other places than it puts them.
static void note_unrouted_pools(const struct routing *routing) {
	const struct dialect *router = dialect_of(routing->router);
	for (size_t i = 0; i < routing->pool_count && !router->ketama; i++)
		if (!routing_is_named_by(routing, routing->pools[i]))
			routing_note(routing,
				     "WARNING: give [pool %s] a router with router-type = %s, or "
				     "libmemlane will place its keys differently.",
				     routing->pools[i]->name, router->name);
}

static int run(struct cluster_session *session, int argc, char **argv, struct error *error) {
	struct cluster_choice choice = {0};
	int first = options_parse(&table, &choice, argc, argv, error);
	if (first >= 0 && argc - first > 1)
		return error_set(error, -EINVAL, "usage: memlane routes --cluster FILE %s",
				 table.operands);
	int status = first < 0 ? first : cluster_session_load(session, &choice, error);
	if (status < 0)
		return status;
	struct routing routing = {session->config,
				  .cluster = cluster_find(session->config, choice.name)};
	gather_pools(&routing);
	if (choose_router(&routing, argv[first], error) < 0)
		return -EINVAL;
	routing_note(&routing, "Cluster %s for %s, from `memlane routes`.", routing.cluster->name,
		     dialect_of(routing.router)->name);
	note_unrouted_pools(&routing);
	routers[routing.router].print(&routing);
	return 0;
}

int routes_main(int argc, char **argv) {
	struct cluster_session session = {0};
	struct error error;
	int status = run(&session, argc, argv, &error);
	cluster_session_close(&session);
	return cluster_command_conclude(status, &error);
}
