// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/routes.h"

#include <ctype.h>
#include <stdio.h>

// What follows the tables. A lease belongs to one replica, so its fill goes the way of the reads.
static const char logic[] =
	"local function ring(servers)\n"
	"  local backends = {}\n"
	"  for i, s in ipairs(servers) do\n"
	"    backends[i] = mcp.backend(s[1] .. ':' .. s[2], s[1], s[2])\n"
	"  end\n"
	"  return mcp.pool(backends)\n"
	"end\n"
	"\n"
	"function mcp_config_pools()\n"
	"  mcp.backend_read_timeout(timeout)\n"
	"  local built = {}\n"
	"  for name, replicas in pairs(pools) do\n"
	"    built[name] = {}\n"
	"    for i, servers in ipairs(replicas) do built[name][i] = ring(servers) end\n"
	"  end\n"
	"  return built\n"
	"end\n"
	"\n"
	"local function failed(res)\n"
	"  return not res:ok() and (res:line() or 'SERVER_ERROR'):find('ERROR')\n"
	"end\n"
	"\n"
	"local function to_one(rctx, r, replicas)\n"
	"  local res\n"
	"  for _, handle in ipairs(replicas) do\n"
	"    res = rctx:enqueue_and_wait(r, handle)\n"
	"    if not failed(res) then break end\n"
	"  end\n"
	"  return res\n"
	"end\n"
	"\n"
	"local function to_all(rctx, r, replicas)\n"
	"  local worst\n"
	"  rctx:enqueue(r, replicas)\n"
	"  rctx:wait_cond(#replicas, mcp.WAIT_ANY)\n"
	"  for _, handle in ipairs(replicas) do\n"
	"    local res = rctx:res_any(handle)\n"
	"    if not worst or failed(res) then worst = res end\n"
	"  end\n"
	"  return worst\n"
	"end\n"
	"\n"
	"local function serve(rctx, r, route, handles)\n"
	"  local command = r:command()\n"
	"  local reads = command == mcp.CMD_GET or command == mcp.CMD_GETS or\n"
	"    command == mcp.CMD_MG or (command == mcp.CMD_MS and r:has_flag('C'))\n"
	"  local res = (reads and to_one or to_all)(rctx, r, handles[route.pool])\n"
	"  if not route.gutter or not failed(res) then return res end\n"
	"  if command == mcp.CMD_MS and select(2, r:flag_token('T')) ~= 'T-1' then\n"
	"    r:flag_set('T', route.ttl)\n"
	"  elseif command == mcp.CMD_SET or command == mcp.CMD_ADD then\n"
	"    r:token(4, route.ttl)\n"
	"  end\n"
	"  local spare = to_one(rctx, r, handles[route.gutter])\n"
	"  return reads and spare or res -- a write that its server missed is an error\n"
	"end\n"
	"\n"
	"function mcp_config_routes(built)\n"
	"  local generator, handles = mcp.funcgen_new(), {}\n"
	"  for name, replicas in pairs(built) do\n"
	"    handles[name] = {}\n"
	"    for i, pool in ipairs(replicas) do handles[name][i] = generator:new_handle(pool) end\n"
	"  end\n"
	"  generator:ready({f = function(rctx)\n"
	"    return function(r)\n"
	"      local key = r:key()\n"
	"      for _, route in ipairs(prefixes) do\n"
	"        if key:sub(1, #route.prefix) == route.prefix then\n"
	"          return serve(rctx, r, route, handles)\n"
	"        end\n"
	"      end\n"
	"    end\n"
	"  end})\n"
	"  mcp.attach(mcp.CMD_ANY_STORAGE, generator)\n"
	"end\n";

static void print_pool(const struct pool *pool) {
	if (pool == NULL)
		return;
	printf("  ['%s'] = {\n", pool->name);
	for (const struct ring *ring = pool->replicas; ring < pool->replicas + pool->replica_count;
	     ring++) {
		fputs("    {", stdout);
		for (size_t i = 0; i < ring->member_count; i++)
			printf("%s{'%s', %u}", i > 0 ? ", " : "", ring->members[i].name.host,
			       ring->members[i].name.port);
		puts("},");
	}
	puts("  },");
}

static void print_route(const struct cluster *cluster, const struct prefix_route *route) {
	fputs("  {prefix = '", stdout);
	for (size_t i = 0; i < route->prefix.length; i++) {
		unsigned char byte = (unsigned char)route->prefix.data[i];
		printf(isgraph(byte) && byte != '\'' && byte != '\\' ? "%c" : "\\x%02x", byte);
	}
	printf("', pool = '%s'", route->pool->name);
	const struct pool *gutter = cluster_gutter(cluster, route->pool);
	if (gutter != NULL)
		printf(", gutter = '%s', ttl = %u", gutter->name, gutter->ttl_s);
	puts("},");
}

void print_memcached_proxy(const struct routing *routing) {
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
	for (size_t i = 0; i < routing->pool_count; i++)
		print_pool(routing->pools[i]);
	print_pool(cluster->gutter);
	print_pool(cluster->regional_gutter);
	puts("}\n\nlocal prefixes = {");
	for (size_t i = 0; i < cluster->route_count; i++)
		print_route(cluster, &cluster->routes[i]);
	printf("}\n\n%s", logic);
}
