// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The sections of a cluster file, and the keys that each takes.

#include "libmemlane/topology/build.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define DAY_S 86400

// What any section but [client] can say. The lists are read line by line, from the entries.
struct section_values {
	const char *cluster, *region, *warm_from, *fallback, *router, *list;
	uint64_t mode, transport, router_type, ttl_s;
};

#define TEXT(name, field) \
	{ name, 0, OPTION_TEXT, .offset = offsetof(struct section_values, field) }
#define CHOICE(name, field, words) \
	{ name, 0, OPTION_CHOICE, offsetof(struct section_values, field), .argument = (words) }
#define TTL(fallback)                                                                        \
	{                                                                                    \
		"ttl", 0, OPTION_SECONDS, offsetof(struct section_values, ttl_s), "SECONDS", \
			fallback, 1, .maximum = DAY_S                                        \
	}
#define SERVER_ROWS \
	TEXT("region", region), TEXT("servers", list), CHOICE("transport", transport, "udp|tcp")

static const struct option_row cluster_rows[] = {
	TEXT("region", region),
	CHOICE("mode", mode, "serving|cold|drained"),
	TEXT("warm-from", warm_from),
	TEXT("fallback", fallback),
};
static const struct option_row pool_rows[] = {
	SERVER_ROWS,
	TEXT("cluster", cluster),
	TEXT("replica", list),
	TEXT("prefix", list),
	TEXT("router", router),
	CHOICE("router-type", router_type, ROUTER_TYPES),
};
static const struct option_row gutter_rows[] = {SERVER_ROWS, TEXT("cluster", cluster), TTL("10s")};
static const struct option_row markers_rows[] = {SERVER_ROWS, TTL("60s")};

static const struct section_kind {
	const char *word;
	struct option_table table;
	enum pool_kind pool_kind;
} kinds[] = {
	{"cluster", {.rows = cluster_rows, .row_count = ARRAY_LENGTH(cluster_rows)}, POOL_DATA},
	{"pool", {.rows = pool_rows, .row_count = ARRAY_LENGTH(pool_rows)}, POOL_DATA},
	{"gutter", {.rows = gutter_rows, .row_count = ARRAY_LENGTH(gutter_rows)}, POOL_GUTTER},
	{"markers", {.rows = markers_rows, .row_count = ARRAY_LENGTH(markers_rows)}, POOL_MARKERS},
};

struct section {
	struct memlane_config *config;
	const struct config_entry *first, *end;
	const char *name;
	struct section_values values;
};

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
	if (cluster_declare(section->config, section->name, 0, &cluster, error) < 0)
		return section_blame(section, "", error);
	cluster->line = section->first->section_line;
	cluster->region = values->region != NULL ? values->region : DEFAULT_NAME;
	cluster->mode = (enum memlane_mode)values->mode;
	cluster->warm_name = values->warm_from;
	cluster->fallback_name = values->fallback;
	return 0;
}

static int read_lists(const struct section *section, struct pool *pool, struct error *error) {
	struct memlane_config *config = section->config;
	if (section_find(section, "servers") && section_find(section, "replica"))
		return section_refuse(section, "replica", error,
				      "give either servers, or a replica line for each copy");
	for (const struct config_entry *entry = section->first; entry != section->end;
	     entry = entry->next) {
		int status = 0;
		if (key_is(entry, "servers"))
			status = pool_add_servers(config, pool, 0, entry->value, error);
		else if (key_is(entry, "replica"))
			status = pool_add_servers(config, pool, pool->replica_count, entry->value,
						  error);
		else if (key_is(entry, "prefix"))
			status = pool_add_prefixes(pool, entry->value, error);
		if (status < 0)
			return config_blame(&config->file, entry->line, error);
	}
	if (pool->replica_count == 0)
		return section_refuse(section, "", error, "[%s] needs 'servers = HOST:PORT ...'",
				      section->first->section);
	return 0;
}

static int read_router(const struct section *section, struct pool *pool, struct error *error) {
	const struct section_values *values = &section->values;
	if ((values->router == NULL) != (section_find(section, "router-type") == NULL))
		return section_refuse(section, values->router ? "router" : "router-type", error,
				      "give both 'router = HOST:PORT' and 'router-type = %s'",
				      ROUTER_TYPES);
	if (values->router == NULL)
		return 0;
	if (values->router_type == DIALECT_TWEMPROXY && pool->replica_count > 1)
		return section_refuse(section, "router", error,
				      "twemproxy cannot write to replicas; remove the router");
	if (pool_set_router(section->config, pool, values->router,
			    (enum dialect_name)values->router_type, error) < 0)
		return section_blame(section, "router", error);
	return 0;
}

static int read_pool(const struct section *section, enum pool_kind kind, struct error *error) {
	const struct section_values *values = &section->values;
	unsigned line = section->first->section_line;
	if (values->cluster != NULL && values->region != NULL)
		return section_refuse(section, "region", error,
				      "give either the cluster that has the pool, or the region "
				      "whose clusters share it");
	struct pool *pool;
	struct cluster *cluster = NULL;
	if (pool_declare(section->config, section->name, &pool, error) < 0 ||
	    (values->cluster != NULL &&
	     cluster_declare(section->config, values->cluster, line, &cluster, error) < 0))
		return section_blame(section, "", error);
	pool->kind = kind;
	pool->line = line;
	pool->cluster = cluster;
	pool->region = values->region;
	pool->tcp_only = values->transport != 0;
	pool->ttl_s = (uint32_t)values->ttl_s;
	int status = read_lists(section, pool, error);
	return status < 0 ? status : read_router(section, pool, error);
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
	return kind->table.rows == cluster_rows ? read_cluster(section, error)
						: read_pool(section, kind->pool_kind, error);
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

int sections_read(struct memlane_config *config, struct error *error) {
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
