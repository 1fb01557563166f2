// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads and prints the history's file, which has one line for each thing and a word to start it.

#include "libmemlane/topology/assemble.h"
#include "libmemlane/topology/history.h"

#include <arpa/inet.h>
#include <stdlib.h>

#define MAGIC "memlane-placements"
#define FORMAT_VERSION "1"

static const char *const standing_words[] = {
	[STANDING_PRESENT] = "present",
	[STANDING_UNTRACKED] = "untracked",
	[STANDING_ABSENT] = "absent",
};

// ---- Printing ----

static void print_host_port(struct buffer *text, const char *host, unsigned port) {
	buffer_append_format(text, strchr(host, ':') != NULL ? " [%s]:%u" : " %s:%u", host, port);
}

static void print_server(struct buffer *text, const char *word, const struct host_port *name,
			 const union socket_address *address) {
	char host[INET6_ADDRSTRLEN];
	inet_ntop(address->any.sa_family,
		  address->any.sa_family == AF_INET ? (const void *)&address->ipv4.sin_addr
						    : (const void *)&address->ipv6.sin6_addr,
		  host, sizeof(host));
	buffer_append(text, span_of(word));
	print_host_port(text, name->host, name->port);
	print_host_port(text, host, ntohs(address->ipv4.sin_port));
}

static void print_ring(struct buffer *text, const struct ring *ring) {
	buffer_append(text, SPAN("replica\n"));
	for (size_t i = 0; i < ring->member_count; i++) {
		print_server(text, "member", &ring->members[i].name, &ring->members[i].address);
		buffer_append_format(text, " %u\n", ring->members[i].weight);
	}
}

static int compare_rings(const void *left_pointer, const void *right_pointer) {
	const struct host_port *left = &((const struct ring *)left_pointer)->members[0].name;
	const struct host_port *right = &((const struct ring *)right_pointer)->members[0].name;
	return left->port != right->port ? left->port - right->port
					 : strcmp(left->host, right->host);
}

// The order of the replicas moves no key, so they are sorted. Behind a router with a hash of its
// own, the router is the only owner that we know.
static void print_replicas(struct buffer *text, const struct server_pool *server_pool) {
	if (server_pool_is_behind_router(server_pool)) {
		const struct endpoint *router = server_pool->router;
		struct ring_member member = {router->name, router->address, .weight = 1};
		print_ring(text, &(struct ring){.member_count = 1, .members = &member});
		return;
	}
	struct ring sorted[REPLICA_LIMIT];
	memcpy(sorted, server_pool->replicas, sizeof(sorted));
	qsort(sorted, server_pool->replica_count, sizeof(*sorted), compare_rings);
	for (size_t i = 0; i < server_pool->replica_count; i++)
		print_ring(text, &sorted[i]);
}

// The server pools come in the order of the routes, which does not depend on the file's order.
void layout_print(struct buffer *text, const struct cluster *cluster) {
	const struct prefix_route *routes = cluster->routes;
	buffer_append_format(text, "cluster %s\n", cluster->name);
	for (size_t i = 0; i < cluster->route_count; i++) {
		const struct server_pool *server_pool = routes[i].server_pool;
		size_t first = 0;
		while (routes[first].server_pool != server_pool)
			first++;
		if (first < i)
			continue;
		buffer_append_format(text, "pool %s", server_pool->placement->name);
		for (size_t j = i; j < cluster->route_count; j++)
			if (routes[j].server_pool == server_pool && routes[j].prefix.length > 0)
				buffer_append_format(text, " %.*s", SPAN_FORMAT(routes[j].prefix));
		buffer_append(text, SPAN("\n"));
		print_replicas(text, server_pool);
	}
}

void history_print(struct buffer *text, const struct history *history,
		   const struct memlane_config *config) {
	buffer_append(text, SPAN(MAGIC " " FORMAT_VERSION "\n"));
	for (size_t i = 0; i < history->server_count; i++) {
		const struct known_server *server = &history->servers[i];
		print_server(text, "server", &server->name, &server->address);
		buffer_append_format(text, " %s %s\n", server->region,
				     standing_words[server->standing]);
	}
	for (size_t i = 0; i < history->layout_count; i++)
		layout_print(text, &history->layouts[i].cluster);
	for (size_t i = 0; i < config->cluster_count; i++)
		layout_print(text, &config->clusters[i]);
	buffer_append(text, SPAN("end\n"));
}

// ---- Reading. Each of these returns 0, -EINVAL for damage, or -ENOMEM. ----

struct reader {
	struct history *history;
	char *rest; // of the line
	// The last of each that was begun; NULL once something that holds it has been begun.
	struct layout *layout;
	struct server_pool *server_pool;
	struct ring *ring;
};

// Empty if the line has no more.
static const char *take_word(struct reader *reader) {
	return reader->rest != NULL ? strsep(&reader->rest, " ") : "";
}

static bool take_server(struct reader *reader, struct host_port *name,
			union socket_address *address) {
	return host_port_parse(name, span_of(take_word(reader)), MEMCACHED_PORT) &&
	       socket_address_parse(address, take_word(reader));
}

static int read_server(struct reader *reader) {
	struct history *history = reader->history;
	struct known_server *server = array_append(history->servers, history->server_count);
	if (server == NULL)
		return -ENOMEM;
	if (!take_server(reader, &server->name, &server->address) ||
	    memccpy(server->region, take_word(reader), '\0', sizeof(server->region)) == NULL)
		return -EINVAL;
	const char *standing = take_word(reader);
	for (size_t i = 0; i < ARRAY_LENGTH(standing_words); i++) {
		server->standing = (enum server_standing)i;
		if (strcmp(standing, standing_words[i]) == 0)
			return 0;
	}
	return -EINVAL;
}

static int read_cluster(struct reader *reader) {
	reader->layout = array_append(reader->history->layouts, reader->history->layout_count);
	reader->server_pool = NULL;
	reader->ring = NULL;
	if (reader->layout == NULL)
		return -ENOMEM;
	reader->layout->cluster.name = take_word(reader);
	return 0;
}

static int read_pool(struct reader *reader) {
	struct layout *layout = reader->layout;
	if (layout == NULL)
		return -EINVAL;
	struct server_pool **slot = array_append(layout->server_pools, layout->server_pool_count);
	if (slot == NULL || (*slot = calloc(1, sizeof(**slot))) == NULL)
		return -ENOMEM;
	reader->server_pool = *slot;
	reader->ring = NULL;
	struct error unused;
	if (placement_choose(take_word(reader), &reader->server_pool->placement, &unused) < 0)
		return -EINVAL;
	do {
		struct prefix_route *route =
			array_append(layout->cluster.routes, layout->cluster.route_count);
		if (route == NULL)
			return -ENOMEM;
		*route = (struct prefix_route){span_of(take_word(reader)), reader->server_pool};
	} while (reader->rest != NULL);
	return 0;
}

static int read_replica(struct reader *reader) {
	struct server_pool *server_pool = reader->server_pool;
	if (server_pool == NULL || server_pool->replica_count == REPLICA_LIMIT)
		return -EINVAL;
	reader->ring = &server_pool->replicas[server_pool->replica_count++];
	reader->ring->placement = server_pool->placement;
	return 0;
}

static int read_member(struct reader *reader) {
	struct ring_member member = {0};
	uint64_t weight;
	if (reader->ring == NULL || !take_server(reader, &member.name, &member.address) ||
	    !span_to_unsigned(span_of(take_word(reader)), &weight) || weight == 0 ||
	    weight > reader->ring->placement->weight_limit)
		return -EINVAL;
	member.weight = (uint32_t)weight;
	return ring_add_member(reader->ring, &member) ? 0 : -ENOMEM;
}

// Gives every key a server, or the layout is damaged.
static int finish_layout(struct layout *layout) {
	struct cluster *cluster = &layout->cluster;
	cluster_sort_routes(cluster);
	if (cluster->route_count == 0 ||
	    cluster->routes[cluster->route_count - 1].prefix.length > 0)
		return -EINVAL;
	for (size_t i = 0; i < layout->server_pool_count; i++) {
		const struct server_pool *server_pool = layout->server_pools[i];
		for (size_t replica = 0; replica < MAX(server_pool->replica_count, 1); replica++)
			if (server_pool->replicas[replica].member_count == 0)
				return -EINVAL;
	}
	return 0;
}

static int read_line(struct reader *reader) {
	static const struct {
		const char *word;
		int (*read)(struct reader *reader);
	} kinds[] = {
		{"server", read_server},   {"cluster", read_cluster}, {"pool", read_pool},
		{"replica", read_replica}, {"member", read_member},
	};
	const char *word = take_word(reader);
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
		if (strcmp(word, kinds[i].word) != 0)
			continue;
		int status = kinds[i].read(reader);
		return status == 0 && reader->rest != NULL ? -EINVAL : status;
	}
	return -EINVAL;
}

// `lines` is NULL if the text has ended. `line` counts those that were read.
static int read_body(struct history *history, char *lines, unsigned *line) {
	struct reader reader = {.history = history};
	int status = 0;
	while (status == 0 && lines != NULL && strcmp(lines, "end\n") != 0) {
		reader.rest = strsep(&lines, "\n");
		++*line;
		status = read_line(&reader);
	}
	for (size_t i = 0; status == 0 && i < history->layout_count; i++)
		status = finish_layout(&history->layouts[i]);
	return status == 0 && lines == NULL ? -EINVAL : status;
}

int history_parse(struct history *history, struct span text, const char *path,
		  struct error *error) {
	char *lines = history->text = strndup(text.length > 0 ? text.data : "", text.length);
	if (lines == NULL)
		return out_of_memory(error);
	struct reader heading = {.rest = strsep(&lines, "\n")};
	bool is_history = strcmp(take_word(&heading), MAGIC) == 0;
	const char *version = take_word(&heading);
	if (is_history && strcmp(version, FORMAT_VERSION) != 0)
		return error_set(
			error, -EINVAL,
			"%s has format '%.20s', and this release reads " FORMAT_VERSION
			"; run the release that wrote it, or flush every server and remove it",
			path, version);
	unsigned line = 1;
	int status = is_history ? read_body(history, lines, &line) : -EINVAL;
	if (status == -EINVAL)
		return error_set(
			error, status,
			"%s is damaged at or before line %u; flush every server and remove it",
			path, line);
	return status < 0 ? out_of_memory(error) : 0;
}

void layout_free(struct layout *layout) {
	for (size_t i = 0; i < layout->server_pool_count; i++)
		server_pool_free(layout->server_pools[i]);
	free(layout->server_pools);
	free(layout->cluster.routes);
}

void history_free(struct history *history) {
	if (history == NULL)
		return;
	for (size_t i = 0; i < history->layout_count; i++)
		layout_free(&history->layouts[i]);
	free(history->layouts);
	free(history->servers);
	free(history->untracked);
	free(history->text);
	free(history);
}
