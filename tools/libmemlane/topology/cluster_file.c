// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads a cluster file, or a plain list of servers, into a struct memlane_config, and frees it
// again. docs/cluster.md describes the file. Each step leaves the config fit to be freed, so that a
// failure needs no undoing.

#include "libmemlane/abi.h"
#include "libmemlane/topology/assemble.h"
#include "libmemlane/topology/history.h"
#include "libmemlane/topology/placed_servers.h"

#include <stdlib.h>

#define HOST_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%"
#define SEPARATORS " \t,"
#define PREFIXES_LIMIT 1024
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define DAY_S 86400

// The values of any section but [client]. `servers`, `replica` and `prefix` may be repeated, so
// read_lists() takes those from the entries, and `list` is never read.
struct section_values {
	const char *cluster, *region, *warm_from, *fallback, *router, *placement, *list;
	uint64_t mode, transport, router_type, ttl_s;
};

#define TEXT(name, field) {name, 0, OPTION_TEXT, .offset = offsetof(struct section_values, field)}
#define CHOICE(name, field, words) \
	{name, 0, OPTION_CHOICE, offsetof(struct section_values, field), .argument = (words)}
#define TTL(fallback)                                                                     \
	{"ttl",    0, OPTION_SECONDS,  offsetof(struct section_values, ttl_s), "SECONDS", \
	 fallback, 1, .maximum = DAY_S}
#define TABLE(array) {.rows = (array), .row_count = ARRAY_LENGTH(array)}
#define SERVER_ROWS \
	TEXT("region", region), TEXT("servers", list), CHOICE("transport", transport, "udp|tcp")

static const struct option_row cluster_rows[] = {
	TEXT("region", region),
	CHOICE("mode", mode, "serving|cold|drained|mirror"),
	TEXT("warm-from", warm_from),
	TEXT("fallback", fallback),
};
static const struct option_row server_pool_rows[] = {
	SERVER_ROWS,
	TEXT("cluster", cluster),
	TEXT("placement", placement),
	TEXT("replica", list),
	TEXT("prefix", list),
	TEXT("router", router),
	CHOICE("router-type", router_type, ROUTER_TYPES),
};
static const struct option_row gutter_rows[] = {
	SERVER_ROWS,
	TEXT("cluster", cluster),
	TEXT("placement", placement),
	TTL("10s"),
};
static const struct option_row markers_rows[] = {SERVER_ROWS, TTL("60s")};

static const struct section_kind {
	const char *word;
	struct option_table table;
	enum server_pool_kind server_pool_kind;
} kinds[] = {
	{"cluster", TABLE(cluster_rows), SERVER_POOL_DATA},
	{"pool", TABLE(server_pool_rows), SERVER_POOL_DATA},
	{"gutter", TABLE(gutter_rows), SERVER_POOL_GUTTER},
	{"markers", TABLE(markers_rows), SERVER_POOL_MARKERS},
};

struct section {
	struct memlane_config *config;
	const struct config_entry *first, *end;
	const char *name;
	struct section_values values;
};

// Reads HOST, HOST:PORT or HOST:PORT:WEIGHT.
static int parse_server(struct host_port *name, uint32_t *weight, struct span text,
			struct error *error) {
	struct span rest = text;
	uint64_t number = 1;
	if (!host_port_take(name, &rest, MEMCACHED_PORT) ||
	    name->host[strspn(name->host, HOST_LETTERS)] != '\0' ||
	    (rest.length > 0 &&
	     (rest.data[0] != ':' || !span_to_unsigned(span_skip(rest, 1), &number))) ||
	    number == 0 || number > WEIGHT_LIMIT)
		return error_set(error, -EINVAL,
				 "'%.*s' is not a server; write HOST:PORT or [ADDRESS]:PORT, and "
				 "then :WEIGHT from 1 to %d if it has one",
				 (int)MIN(text.length, 80), text.data, WEIGHT_LIMIT);
	*weight = (uint32_t)number;
	return 0;
}

// Takes the next word of a list that has spaces or commas between its words.
static struct span take_list_word(const char **words) {
	*words += strspn(*words, SEPARATORS);
	struct span word = {*words, strcspn(*words, SEPARATORS)};
	*words += word.length;
	return word;
}

// Finds the cluster instead, if an earlier section has named it.
static int add_cluster(struct memlane_config *config, const char *name, unsigned line,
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

static int add_server_pool(struct memlane_config *config, const char *name,
			   struct server_pool **server_pool, struct error *error) {
	for (size_t i = 0; i < config->server_pool_count; i++)
		if (names_equal(config->server_pools[i]->name, name))
			return error_set(error, -EEXIST, "line %u already has '%s'; rename one",
					 config->server_pools[i]->line, name);
	if (config->server_pool_count == SERVER_POOL_LIMIT)
		return error_set(error, -E2BIG, "a file holds %d pools at most", SERVER_POOL_LIMIT);
	*server_pool = calloc(1, sizeof(**server_pool));
	if (*server_pool == NULL)
		return out_of_memory(error);
	(*server_pool)->name = name;
	config->server_pools[config->server_pool_count++] = *server_pool;
	return 0;
}

static int add_endpoint(struct memlane_config *config, struct endpoint endpoint,
			struct error *error) {
	if (config->endpoint_count == ENDPOINT_LIMIT)
		return error_set(error, -E2BIG, "a file holds %d servers at most", ENDPOINT_LIMIT);
	struct endpoint *added = malloc(sizeof(*added));
	if (added == NULL)
		return out_of_memory(error);
	*added = endpoint;
	added->public = (struct memlane_server){.index = config->endpoint_count,
						.name = host_port_format(&endpoint.name),
						.is_router = endpoint.dialect != NULL};
	config->endpoints[config->endpoint_count++] = added;
	return added->public.name != NULL ? 0 : out_of_memory(error);
}

// Finds or adds the endpoint that `word` names. `router` is NULL for a server.
static int read_member(struct memlane_config *config, struct span word,
		       const struct dialect *router, struct ring_member *member,
		       struct error *error) {
	union socket_address address;
	int status = parse_server(&member->name, &member->weight, word, error);
	if (status < 0 || (status = host_port_resolve(&member->name, &address, error)) < 0)
		return status;
	member->address = address;
	size_t i = 0;
	while (i < config->endpoint_count &&
	       !socket_address_equal(&config->endpoints[i]->address, &address))
		i++;
	struct endpoint unknown = {.name = member->name, .address = address, .dialect = router};
	if (i == config->endpoint_count && (status = add_endpoint(config, unknown, error)) < 0)
		return status;
	const struct endpoint *endpoint = member->endpoint = config->endpoints[i];
	if (endpoint->dialect != router)
		return error_set(error, -EINVAL, "%s is already a %s; give each its own port",
				 endpoint->public.name,
				 endpoint->dialect ? endpoint->dialect->name : "server");
	return 0;
}

static bool ring_has(const struct ring *ring, const struct endpoint *endpoint) {
	for (size_t i = 0; i < ring->member_count; i++)
		if (ring->members[i].endpoint == endpoint)
			return true;
	return false;
}

// Whether the member may join the server pool's last replica.
static int check_member(const struct server_pool *server_pool, const struct ring_member *member,
			struct error *error) {
	const struct placement *placement = server_pool->placement;
	const char *name = member->endpoint->public.name;
	for (size_t i = 0; i < server_pool->replica_count - placement->allows_repeats; i++)
		if (ring_has(&server_pool->replicas[i], member->endpoint))
			return error_set(error, -EEXIST, "%s is in this pool twice; %s", name,
					 placement->weight_limit > 1 ? "give it a :WEIGHT instead"
								     : "remove one");
	if (member->weight <= placement->weight_limit)
		return 0;
	if (placement->weight_limit == 1)
		return error_set(error, -EINVAL,
				 "placement %s has no weights; remove the :%u from %s",
				 placement->name, member->weight, name);
	return error_set(error, -EINVAL, "placement %s takes weights up to %u, and %s has %u",
			 placement->name, placement->weight_limit, name, member->weight);
}

static int add_servers(struct memlane_config *config, struct server_pool *server_pool,
		       size_t replica, const char *words, struct error *error) {
	if (replica == REPLICA_LIMIT)
		return error_set(error, -E2BIG, "a pool has %d replicas at most", REPLICA_LIMIT);
	struct ring *ring = &server_pool->replicas[replica];
	ring->placement = server_pool->placement;
	server_pool->replica_count = replica + 1;
	for (struct span word; (word = take_list_word(&words)).length > 0;) {
		struct ring_member member = {0};
		int status = read_member(config, word, NULL, &member, error);
		if (status < 0 || (status = check_member(server_pool, &member, error)) < 0)
			return status;
		if (!ring_add_member(ring, &member))
			return out_of_memory(error);
	}
	return ring->member_count > 0 ? 0 : error_set(error, -EINVAL, "list a server as HOST:PORT");
}

// The prefixes point into `words`, which must last as long as the config.
static int add_prefixes(struct server_pool *server_pool, const char *words, struct error *error) {
	for (struct span word; (word = take_list_word(&words)).length > 0;) {
		if (!memlane_key_is_valid(word.data, word.length) ||
		    word.data[word.length - 1] == '*' || strchr("\"'", word.data[0]) != NULL)
			return error_set(
				error, -EINVAL,
				"'%.*s' is not a prefix; write the start of a key, without "
				"quotes or a *",
				(int)MIN(word.length, 80), word.data);
		if (server_pool->prefix_count == PREFIXES_LIMIT)
			return error_set(error, -E2BIG, "a pool has %d prefixes at most",
					 PREFIXES_LIMIT);
		struct span *prefixes = reallocarray(
			server_pool->prefixes, server_pool->prefix_count + 1, sizeof(*prefixes));
		if (prefixes == NULL)
			return out_of_memory(error);
		server_pool->prefixes = prefixes;
		server_pool->prefixes[server_pool->prefix_count++] = word;
	}
	return server_pool->prefix_count > 0 ? 0
					     : error_set(error, -EINVAL, "list the start of a key");
}

static bool key_is(const struct config_entry *entry, const char *key) {
	return strcmp(entry->key, key) == 0;
}

// The first entry with the key, or NULL.
static const struct config_entry *section_find(const struct section *section, const char *key) {
	for (const struct config_entry *entry = section->first; entry != section->end;
	     entry = entry->next)
		if (key_is(entry, key))
			return entry;
	return NULL;
}

// Puts the line of `key` in front of the error, or the section's own if it has no such key.
static int section_blame(const struct section *section, const char *key, struct error *error) {
	const struct config_entry *entry = section_find(section, key);
	return config_blame(&section->config->file,
			    entry != NULL ? entry->line : section->first->section_line, error);
}

#define section_refuse(section, key, error, ...) \
	(error_describe((error), __VA_ARGS__), section_blame((section), (key), (error)))

// Stores the section's entries in `values`, and refuses a key that is wrongly given twice.
static int section_assign(const struct section *section, const struct option_table *table,
			  void *values, struct error *error) {
	const struct config *file = &section->config->file;
	for (const struct config_entry *entry = section->first; entry != section->end;
	     entry = entry->next) {
		if (config_assign(file, entry, table, values, error) < 0)
			return -EINVAL;
		if (key_is(entry, "servers") || key_is(entry, "replica") || key_is(entry, "prefix"))
			continue;
		const struct config_entry *first = section_find(section, entry->key);
		if (first != entry)
			return config_refuse(file, entry->line, error,
					     "line %u already gives %s; remove one", first->line,
					     entry->key);
	}
	return 0;
}

// Names go into the routers' files, so they are kept to what needs no quoting there.
static int check_name(const struct section *section, const char *key, const char *name,
		      struct error *error) {
	if (name == NULL ||
	    (strlen(name) <= NAME_LIMIT_BYTES && name[strspn(name, NAME_LETTERS)] == '\0'))
		return 0;
	return section_refuse(section, key, error,
			      "'%.60s' is not a name; use up to %d letters, digits, - and _", name,
			      NAME_LIMIT_BYTES);
}

static int read_cluster(const struct section *section, struct error *error) {
	const struct section_values *values = &section->values;
	for (const struct config_entry *entry = section->config->file.entries;
	     entry != section->first; entry = entry->next)
		if (strcmp(entry->section, section->first->section) == 0)
			return section_refuse(section, "", error,
					      "line %u already has [%s]; join the two",
					      entry->section_line, entry->section);
	struct cluster *cluster;
	if (add_cluster(section->config, section->name, 0, &cluster, error) < 0)
		return section_blame(section, "", error);
	cluster->line = section->first->section_line;
	cluster->region = values->region != NULL ? values->region : DEFAULT_NAME;
	cluster->mode = (enum memlane_mode)values->mode;
	cluster->warm_name = values->warm_from;
	cluster->fallback_name = values->fallback;
	return 0;
}

static int read_lists(const struct section *section, struct server_pool *server_pool,
		      struct error *error) {
	struct memlane_config *config = section->config;
	if (section_find(section, "servers") && section_find(section, "replica"))
		return section_refuse(section, "replica", error,
				      "give either servers, or a replica line for each copy");
	for (const struct config_entry *entry = section->first; entry != section->end;
	     entry = entry->next) {
		int status = 0;
		if (key_is(entry, "servers"))
			status = add_servers(config, server_pool, 0, entry->value, error);
		else if (key_is(entry, "replica"))
			status = add_servers(config, server_pool, server_pool->replica_count,
					     entry->value, error);
		else if (key_is(entry, "prefix"))
			status = add_prefixes(server_pool, entry->value, error);
		if (status < 0)
			return config_blame(&config->file, entry->line, error);
	}
	if (server_pool->replica_count == 0)
		return section_refuse(section, "", error, "[%s] needs 'servers = HOST:PORT ...'",
				      section->first->section);
	return 0;
}

static int read_router(const struct section *section, struct server_pool *server_pool,
		       struct error *error) {
	const struct section_values *values = &section->values;
	if ((values->router == NULL) != (section_find(section, "router-type") == NULL))
		return section_refuse(section, values->router ? "router" : "router-type", error,
				      "give both 'router = HOST:PORT' and 'router-type = %s'",
				      ROUTER_TYPES);
	if (values->router == NULL)
		return 0;
	if (values->router_type == DIALECT_TWEMPROXY && server_pool->replica_count > 1)
		return section_refuse(section, "router", error,
				      "twemproxy cannot write to replicas; remove the router");
	const struct dialect *dialect = dialect_of((enum dialect_name)values->router_type);
	if (server_pool->placement != placement_ketama())
		return section_refuse(
			section, "placement", error,
			"%s places keys %s, not as %s does; remove the placement or the router",
			dialect->name, dialect->ketama ? "by ketama" : "in its own way",
			server_pool->placement->name);
	struct ring_member member;
	if (read_member(section->config, span_of(values->router), dialect, &member, error) < 0)
		return section_blame(section, "router", error);
	server_pool->router = member.endpoint;
	return 0;
}

static int read_server_pool(const struct section *section, enum server_pool_kind kind,
			    struct error *error) {
	const struct section_values *values = &section->values;
	unsigned line = section->first->section_line;
	if (values->cluster != NULL && values->region != NULL)
		return section_refuse(section, "region", error,
				      "give either the cluster that has the pool, or the region "
				      "whose clusters share it");
	struct server_pool *server_pool;
	struct cluster *cluster = NULL;
	if (add_server_pool(section->config, section->name, &server_pool, error) < 0 ||
	    (values->cluster != NULL &&
	     add_cluster(section->config, values->cluster, line, &cluster, error) < 0))
		return section_blame(section, "", error);
	server_pool->kind = kind;
	server_pool->line = line;
	server_pool->cluster = cluster;
	server_pool->region = values->region;
	server_pool->tcp_only = values->transport != 0;
	server_pool->ttl_s = (uint32_t)values->ttl_s;
	if (placement_choose(values->placement, &server_pool->placement, error) < 0)
		return section_blame(section, "placement", error);
	int status = read_lists(section, server_pool, error);
	return status < 0 ? status : read_router(section, server_pool, error);
}

static int read_named(struct section *section, const struct section_kind *kind,
		      struct error *error) {
	struct section_values *values = &section->values;
	options_set_defaults(&kind->table, values);
	if (section_assign(section, &kind->table, values, error) < 0 ||
	    check_name(section, "", section->name, error) < 0 ||
	    check_name(section, "cluster", values->cluster, error) < 0 ||
	    check_name(section, "region", values->region, error) < 0)
		return -EINVAL;
	return kind->table.rows == cluster_rows
		       ? read_cluster(section, error)
		       : read_server_pool(section, kind->server_pool_kind, error);
}

static int read_section(struct section *section, struct error *error) {
	const char *title = section->first->section;
	if (strcmp(title, "client") == 0)
		return section_assign(section, &client_option_table, &section->config->settings,
				      error);
	struct span rest = span_of(title);
	struct span word = span_take_word(&rest);
	// A section without a name is named for its kind.
	section->name = rest.length > 0 ? rest.data + strspn(rest.data, " ") : title;
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
		if (span_equal(word, span_of(kinds[i].word)))
			return read_named(section, &kinds[i], error);
	if (title[0] == '\0')
		return section_refuse(section, section->first->key, error,
				      "'%s' is in no section; put it under one such as [pool main]",
				      section->first->key);
	return section_refuse(section, "", error,
			      "[%s] is not a section; there are [pool NAME], [gutter NAME], "
			      "[markers NAME], [cluster NAME] and [client]",
			      title);
}

static int read_sections(struct memlane_config *config, struct error *error) {
	for (const struct config_entry *next = config->file.entries; next != NULL;) {
		struct section section = {.config = config, .first = next};
		while (next != NULL && next->section_line == section.first->section_line)
			next = next->next;
		section.end = next;
		if (read_section(&section, error) < 0)
			return -EINVAL;
	}
	return 0;
}

static int read_file(struct memlane_config *config, const char *path, struct error *error) {
	config->path = strdup(path);
	if (config->path == NULL)
		return out_of_memory(error);
	int status = config_load(&config->file, config->path, error);
	if (status < 0 && status != -EINVAL)
		return error_set(error, status, "cannot read the cluster file %s: %s", path,
				 strerror(-status));
	return status < 0 ? status : read_sections(config, error);
}

static int read_servers(struct memlane_config *config, const char *servers, const char *placement,
			struct error *error) {
	struct server_pool *server_pool;
	config->file.path = "servers";
	int status = add_server_pool(config, DEFAULT_NAME, &server_pool, error);
	if (status < 0 ||
	    (status = placement_choose(placement, &server_pool->placement, error)) < 0)
		return status;
	return add_servers(config, server_pool, 0, servers, error);
}

// Reads the file at `path`, or the list if that is NULL.
static struct memlane_config *config_make(const char *path, const char *servers,
					  const char *placement,
					  struct memlane_error *public_error) {
	struct error error = {"out of memory"};
	struct memlane_config *config = calloc(1, sizeof(*config));
	if (config != NULL) {
		options_set_defaults(&client_option_table, &config->settings);
		int status = path != NULL ? read_file(config, path, &error)
					  : read_servers(config, servers, placement, &error);
		if (status == 0 && topology_assemble(config, &error) == 0)
			return config;
	}
	memlane_config_free(config);
	error_export(public_error, &error);
	return NULL;
}

struct memlane_config *memlane_config_load(const char *path, struct memlane_error *error) {
	return config_make(path != NULL ? path : "", NULL, NULL, error);
}

struct memlane_config *config_of_placed_servers(const char *servers, const char *placement,
						struct memlane_error *error) {
	return config_make(NULL, servers != NULL ? servers : "", placement, error);
}

struct memlane_config *memlane_config_of_servers(const char *servers, struct memlane_error *error) {
	return config_of_placed_servers(servers, NULL, error);
}

void memlane_config_free(struct memlane_config *config) {
	if (config == NULL)
		return;
	for (size_t i = 0; i < config->cluster_count; i++)
		free(config->clusters[i].routes);
	for (size_t i = 0; i < config->server_pool_count; i++)
		server_pool_free(config->server_pools[i]);
	for (size_t i = 0; i < config->endpoint_count; i++) {
		free((char *)config->endpoints[i]->public.name);
		free(config->endpoints[i]);
	}
	config_free(&config->file);
	history_free(config->history);
	free(config->spool_directory);
	free(config->path);
	free(config);
}
