// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane routes`: prints the configuration of twemproxy, mcrouter or memcached's proxy for one
// cluster of a cluster file.

#include "bench/cluster_options.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "libmemlane/topology/topology.h"
#include "proxy_routes.h"

#include <ctype.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdio.h>

// twemproxy listens from here on for server pools that name no router.
#define TWEMPROXY_FIRST_PORT 22121

struct routing {
	const struct memlane_config *config;
	const struct cluster *cluster;
	enum dialect_name router;
	const char *comment; // what starts a comment in the router's file
	size_t server_pool_count;
	const struct server_pool *server_pools[SERVER_POOL_LIMIT]; // that hold the cluster's data,
								   // in the file's order
};

// Whether the file gives the server pool a router of the type that is being printed.
static bool routing_has_router_of(const struct routing *routing,
				  const struct server_pool *server_pool) {
	return server_pool->router != NULL &&
	       server_pool->router->dialect == dialect_of(routing->router);
}

// A router must give up on a server before the client gives up on the router.
static unsigned routing_timeout_ms(const struct routing *routing) {
	return (unsigned)howmany(routing->config->settings.tcp_timeout_ms, 3);
}

// Prints a line of comment.
PRINTF_LIKE(2) static void routing_note(const struct routing *routing, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	printf("%s ", routing->comment);
	vprintf(format, arguments);
	putchar('\n');
	va_end(arguments);
}

// ---- twemproxy ----

static bool port_is_taken(const struct memlane_config *config, unsigned port) {
	for (size_t i = 0; i < config->endpoint_count; i++)
		if (config->endpoints[i]->name.port == port)
			return true;
	return false;
}

static void print_listen(const struct routing *routing, const struct server_pool *server_pool,
			 unsigned *spare_port) {
	if (routing_has_router_of(routing, server_pool)) {
		printf("  listen: \"%s:%u\"\n", server_pool->router->name.host,
		       server_pool->router->name.port);
		return;
	}
	while (port_is_taken(routing->config, *spare_port))
		++*spare_port;
	printf("  listen: \"127.0.0.1:%u\"\n", (*spare_port)++);
}

// Servers get no names, since twemproxy would hash those instead of the addresses, and are never
// ejected, since their keys would move. Either would place keys differently from libmemlane.
static void print_twemproxy_server_pool(const struct routing *routing,
					const struct server_pool *server_pool,
					unsigned *spare_port) {
	printf("%s:\n", server_pool->name);
	print_listen(routing, server_pool, spare_port);
	printf("  hash: md5\n  distribution: ketama\n  auto_eject_hosts: false\n"
	       "  timeout: %u\n  servers:\n",
	       routing_timeout_ms(routing));
	const struct ring *ring = &server_pool->replicas[0];
	for (size_t i = 0; i < ring->member_count; i++)
		printf("    - \"%s:%u:%u\"\n", ring->members[i].name.host,
		       ring->members[i].name.port, ring->members[i].weight);
}

static void print_twemproxy(const struct routing *routing) {
	routing_note(routing, "Run: nutcracker -a 127.0.0.1 -c FILE");
	routing_note(routing,
		     "It places keys as libmemlane does, so gets go straight to the servers.");
	routing_note(routing, "It cannot route by prefix: each pool has a port of its own.");
	routing_note(routing, "It cannot do replicas, gutter, fallback, warm-up or markers.");
	routing_note(routing,
		     "It cannot carry leases, hold-offs or versions: libmemlane sends those "
		     "directly.");
	unsigned spare_port = TWEMPROXY_FIRST_PORT;
	for (size_t i = 0; i < routing->server_pool_count; i++) {
		const struct server_pool *server_pool = routing->server_pools[i];
		putchar('\n');
		if (server_pool->replica_count > 1)
			routing_note(routing, "Pool %s is left out, as it has replicas.",
				     server_pool->name);
		else if (server_pool_is_behind_router(server_pool))
			routing_note(routing, "Pool %s is left out, as %s places its keys.",
				     server_pool->name, server_pool->router->dialect->name);
		else if (server_pool->placement != placement_ketama())
			routing_note(routing,
				     "Pool %s is left out, as its placement is not ketama.",
				     server_pool->name);
		else
			print_twemproxy_server_pool(routing, server_pool, &spare_port);
	}
}

// ---- mcrouter ----

static json_t *ring_route(json_t *server_pools, const struct server_pool *server_pool,
			  size_t replica) {
	const struct ring *ring = &server_pool->replicas[replica];
	char name[NAME_LIMIT_BYTES + sizeof(".18446744073709551615")];
	snprintf(name, sizeof(name), server_pool->replica_count > 1 ? "%s.%zu" : "%s",
		 server_pool->name, replica + 1);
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
	json_object_set_new(server_pools, name, json_pack("{s:o}", "servers", servers));
	// With its asynclog, mcrouter answers NOT_FOUND to a delete that the server missed, and
	// writes it to a file that nothing replays.
	json_t *route =
		json_pack("{s:s,s:s,s:b}", "type", "PoolRoute", "pool", name, "asynclog", false);
	if (lightest != heaviest)
		json_object_set_new(
			route, "hash",
			json_pack("{s:s,s:O}", "hash_func", "WeightedCh3", "weights", weights));
	json_decref(weights);
	return route;
}

// `type` is FailoverRoute, for the first replica that answers, or AllSyncRoute, for all of them and
// the worst answer.
static json_t *replicas_route(json_t *server_pools, const struct server_pool *server_pool,
			      const char *type) {
	if (server_pool->replica_count == 1)
		return ring_route(server_pools, server_pool, 0);
	json_t *children = json_array();
	for (size_t replica = 0; replica < server_pool->replica_count; replica++)
		json_array_append_new(children, ring_route(server_pools, server_pool, replica));
	return json_pack("{s:s,s:o}", "type", type, "children", children);
}

static json_t *error_route(const char *message) {
	return json_pack("{s:s,s:s}", "type", "ErrorRoute", "response", message);
}

static json_t *gutter_route(json_t *normal, json_t *failover, const struct server_pool *gutter) {
	return json_pack("{s:s,s:o,s:o,s:i}", "type", "FailoverWithExptimeRoute", "normal", normal,
			 "failover", failover, "failover_exptime", (int)gutter->ttl_s);
}

static json_t *read_route(json_t *server_pools, const struct server_pool *server_pool,
			  const struct server_pool *gutter) {
	json_t *normal = replicas_route(server_pools, server_pool, "FailoverRoute");
	return gutter == NULL ? normal
			      : gutter_route(normal, ring_route(server_pools, gutter, 0), gutter);
}

// A write that its server missed goes to the gutter, which reads now use. It is answered with an
// error all the same, since the server may return with the old value.
static json_t *write_route(json_t *server_pools, const struct server_pool *server_pool,
			   const struct server_pool *gutter) {
	json_t *normal = replicas_route(server_pools, server_pool, "AllSyncRoute");
	if (gutter == NULL)
		return normal;
	json_t *failover = json_pack("{s:s,s:[o,o]}", "type", "AllSyncRoute", "children",
				     ring_route(server_pools, gutter, 0),
				     error_route("the key's server missed the write"));
	return gutter_route(normal, failover, gutter);
}

// A lease belongs to the server that granted it, so lease-set is routed like a read. That leaves
// replicas with different keys, so a write that depends on the present value, such as add or incr,
// would leave them with different values. No route of mcrouter can delete the other copies.
static json_t *server_pool_route(json_t *server_pools, const struct cluster *cluster,
				 const struct server_pool *server_pool) {
	const struct server_pool *gutter = cluster_gutter(cluster, server_pool);
	bool has_replicas = server_pool->replica_count > 1;
	if (gutter == NULL && !has_replicas)
		return ring_route(server_pools, server_pool, 0);
	json_t *reads = read_route(server_pools, server_pool, gutter);
	json_t *others = write_route(server_pools, server_pool, gutter);
	json_t *policies =
		json_pack("{s:O,s:O,s:o}", "get", reads, "lease-get", reads, "lease-set", reads);
	if (has_replicas) {
		json_object_update_new(policies,
				       json_pack("{s:O,s:O,s:O,s:o}", "gets", reads, "set", others,
						 "touch", others, "delete", others));
		others = error_route("a pool with replicas takes only set, touch and delete");
	}
	return json_pack("{s:s,s:o,s:o}", "type", "OperationSelectorRoute", "default_policy",
			 others, "operation_policies", policies);
}

static void print_mcrouter(const struct routing *routing) {
	routing_note(routing, "Run: mcrouter -p PORT --config-file FILE --server-timeout %u",
		     routing_timeout_ms(routing));
	routing_note(routing, "It has no ketama, so gets must cross it too, and cannot use UDP.");
	routing_note(routing,
		     "It cannot carry versions or meta commands, so nothing warms from it.");
	routing_note(routing,
		     "It cannot keep a delete for a server that is down: the client gets an "
		     "error.");
	routing_note(routing, "A pool with replicas refuses add, cas, incr and the like.");
	routing_note(routing,
		     "Fallback, warm-up and markers are libmemlane's, and are not in here.");
	json_t *server_pools = json_object(), *policies = json_object();
	json_t *route = json_pack("{s:s,s:O}", "type", "PrefixSelectorRoute", "policies", policies);
	for (size_t i = 0; i < routing->server_pool_count; i++) {
		const struct server_pool *server_pool = routing->server_pools[i];
		json_t *target = server_pool_route(server_pools, routing->cluster, server_pool);
		for (size_t prefix = 0; prefix < server_pool->prefix_count; prefix++)
			if (json_object_setn(policies, server_pool->prefixes[prefix].data,
					     server_pool->prefixes[prefix].length, target) < 0)
				routing_note(
					routing,
					"WARNING: a prefix of %s is not UTF-8, and is left out.",
					server_pool->name);
		if (server_pool->prefix_count == 0)
			json_object_set(route, "wildcard", target);
		json_decref(target);
	}
	json_t *whole = json_pack("{s:o,s:o}", "pools", server_pools, "route", route);
	json_dumpf(whole, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(whole);
	json_decref(policies);
}

// ---- memcached's proxy ----

static void print_lua_server_pool(const struct server_pool *server_pool) {
	if (server_pool == NULL)
		return;
	printf("  ['%s'] = {\n", server_pool->name);
	for (const struct ring *ring = server_pool->replicas;
	     ring < server_pool->replicas + server_pool->replica_count; ring++) {
		fputs("    {", stdout);
		for (size_t i = 0; i < ring->member_count; i++)
			printf("%s{'%s', %u}", i > 0 ? ", " : "", ring->members[i].name.host,
			       ring->members[i].name.port);
		puts("},");
	}
	puts("  },");
}

static void print_lua_route(const struct cluster *cluster, const struct prefix_route *route) {
	fputs("  {prefix = '", stdout);
	for (size_t i = 0; i < route->prefix.length; i++) {
		unsigned char byte = (unsigned char)route->prefix.data[i];
		printf(isgraph(byte) && byte != '\'' && byte != '\\' ? "%c" : "\\x%02x", byte);
	}
	printf("', pool = '%s'", route->server_pool->name);
	const struct server_pool *gutter = cluster_gutter(cluster, route->server_pool);
	if (gutter != NULL)
		printf(", gutter = '%s', ttl = %u", gutter->name, gutter->ttl_s);
	puts("},");
}

// Prints the cluster as Lua tables, and then proxy_routes.lua, which routes by them.
static void print_memcached_proxy(const struct routing *routing) {
	const struct cluster *cluster = routing->cluster;
	routing_note(routing, "Run: memcached -p PORT -o proxy_config=FILE");
	routing_note(routing,
		     "It cannot weigh servers and uses a hash of its own, so gets must cross "
		     "it too, and cannot use UDP.");
	routing_note(routing,
		     "It cannot carry lease-get, so leases are meta's, with no stale values.");
	routing_note(routing,
		     "It cannot keep a delete for a server that is down: the client gets an "
		     "error.");
	routing_note(routing,
		     "Fallback, warm-up and markers are libmemlane's, and are not in here.");
	printf("\nlocal timeout = %.3f\n\nlocal pools = {\n", routing_timeout_ms(routing) / 1000.0);
	for (size_t i = 0; i < routing->server_pool_count; i++)
		print_lua_server_pool(routing->server_pools[i]);
	print_lua_server_pool(cluster->gutter);
	print_lua_server_pool(cluster->regional_gutter);
	puts("}\n\nlocal prefixes = {");
	for (size_t i = 0; i < cluster->route_count; i++)
		print_lua_route(cluster, &cluster->routes[i]);
	printf("}\n\n%s", PROXY_ROUTES_LUA);
}

// ---- The command ----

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

static void gather_server_pools(struct routing *routing) {
	const struct cluster *cluster = routing->cluster;
	for (size_t i = 0; i < routing->config->server_pool_count; i++) {
		const struct server_pool *server_pool = routing->config->server_pools[i];
		if (server_pool->kind == SERVER_POOL_DATA &&
		    server_pool_serves(server_pool, cluster))
			routing->server_pools[routing->server_pool_count++] = server_pool;
	}
}

static int choose_router(struct routing *routing, const char *name, struct error *error) {
	for (size_t type = 0; type < ARRAY_LENGTH(routers); type++) {
		routing->router = (enum dialect_name)type;
		routing->comment = routers[type].comment;
		if (name != NULL && names_equal(name, dialect_of(routing->router)->name))
			return 0;
		for (size_t i = 0; name == NULL && i < routing->server_pool_count; i++)
			if (routing_has_router_of(routing, routing->server_pools[i]))
				return 0;
	}
	return error_set(error, -EINVAL, "name the router, as one of %s", ROUTER_TYPES);
}

// A router without ketama puts keys on other servers than a client that bypasses it would ask.
static void note_unrouted_server_pools(const struct routing *routing) {
	const struct dialect *router = dialect_of(routing->router);
	for (size_t i = 0; i < routing->server_pool_count && !router->ketama; i++)
		if (!routing_has_router_of(routing, routing->server_pools[i]))
			routing_note(routing,
				     "WARNING: give [pool %s] a router with router-type = %s, or "
				     "libmemlane will place its keys differently.",
				     routing->server_pools[i]->name, router->name);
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
	gather_server_pools(&routing);
	if (choose_router(&routing, argv[first], error) < 0)
		return -EINVAL;
	routing_note(&routing, "Cluster %s for %s, from `memlane routes`.", routing.cluster->name,
		     dialect_of(routing.router)->name);
	note_unrouted_server_pools(&routing);
	routers[routing.router].print(&routing);
	return 0;
}

int routes_main(int argc, char **argv) {
	struct cluster_session session = {0};
	struct error error;
	int status = run(&session, argc, argv, &error);
	cluster_session_close(&session);
	return command_exit_status(status, &error);
}
