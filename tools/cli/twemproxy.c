// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/routes.h"

#include <stdio.h>

#define FIRST_PORT 22121

static bool port_is_taken(const struct memlane_config *config, unsigned port) {
	for (size_t i = 0; i < config->endpoint_count; i++)
		if (config->endpoints[i]->name.port == port)
			return true;
	return false;
}

static void print_listen(const struct routing *routing, const struct pool *pool,
			 unsigned *spare_port) {
	if (routing_is_named_by(routing, pool)) {
		printf("  listen: \"%s:%u\"\n", pool->router->name.host, pool->router->name.port);
		return;
	}
	while (port_is_taken(routing->config, *spare_port))
		++*spare_port;
	printf("  listen: \"127.0.0.1:%u\"\n", (*spare_port)++);
}

// A server with a name would be hashed by that name, and an ejected one's keys would move.
static void print_pool(const struct routing *routing, const struct pool *pool,
		       unsigned *spare_port) {
	printf("%s:\n", pool->name);
	print_listen(routing, pool, spare_port);
	printf("  hash: md5\n  distribution: ketama\n  auto_eject_hosts: false\n"
	       "  timeout: %u\n  servers:\n",
	       routing_timeout_ms(routing));
	const struct ring *ring = &pool->replicas[0];
	for (size_t i = 0; i < ring->member_count; i++)
		printf("    - \"%s:%u:%u\"\n", ring->members[i].name.host,
		       ring->members[i].name.port, ring->members[i].weight);
}

void print_twemproxy(const struct routing *routing) {
	routing_note(routing, "Run: nutcracker -a 127.0.0.1 -c FILE");
	routing_note(routing,
		     "It places keys as libmemlane does, so gets go straight to the servers.");
	routing_note(routing, "It cannot route by prefix: each pool has a port of its own.");
	routing_note(routing, "It cannot do replicas, gutter, fallback, warm-up or markers.");
	routing_note(routing,
		     "It cannot carry leases, hold-offs or versions: libmemlane sends those "
		     "directly.");
	unsigned spare_port = FIRST_PORT;
	for (size_t i = 0; i < routing->pool_count; i++) {
		const struct pool *pool = routing->pools[i];
		putchar('\n');
		if (pool->replica_count > 1)
			routing_note(routing, "Pool %s is left out, as it has replicas.",
				     pool->name);
		else if (pool_is_behind_router(pool))
			routing_note(routing, "Pool %s is left out, as %s places its keys.",
				     pool->name, pool->router->router->name);
		else
			print_pool(routing, pool, &spare_port);
	}
}
