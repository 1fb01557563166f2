// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Brings a history up to a new config, and finds a key's former owners in it.

#include "libmemlane/topology/history.h"

#include "libmemlane/spool.h"

#include <stdio.h>
#include <stdlib.h>

// The step from the last config to this one.
struct change {
	const struct memlane_config *config;
	const char *directory;
	struct history *history;
	size_t earlier_count;
	struct known_server *earlier; // the history's servers before the change
	bool *needs_flush; // by the endpoint's index
	bool is_untracked[ENDPOINT_LIMIT];
};

static bool server_names_equal(const struct host_port *left, const struct host_port *right) {
	return left->port == right->port && names_equal(left->host, right->host);
}

static const struct endpoint *endpoint_at(const struct memlane_config *config,
					  const union socket_address *address) {
	for (size_t i = 0; i < config->endpoint_count; i++)
		if (socket_address_equal(&config->endpoints[i]->address, address))
			return config->endpoints[i];
	return NULL;
}

// ---- The servers ----

static bool is_listed(const struct history *history, const struct host_port *name,
		      const union socket_address *address) {
	for (size_t i = 0; i < history->server_count; i++)
		if (server_names_equal(&history->servers[i].name, name) &&
		    socket_address_equal(&history->servers[i].address, address))
			return true;
	return false;
}

static bool list_server(struct history *history, const struct host_port *name,
			const union socket_address *address, const char *region,
			enum server_standing standing) {
	if (is_listed(history, name, address))
		return true;
	struct known_server *server = array_append(history->servers, history->server_count);
	if (server == NULL)
		return false;
	*server = (struct known_server){*name, *address, .standing = standing};
	snprintf(server->region, sizeof(server->region), "%s", region);
	return true;
}

// twemproxy is left out: it holds no key that its servers are not known to hold.
static bool list_server_pool(struct history *history, const struct server_pool *server_pool) {
	const struct endpoint *router = server_pool->router;
	bool is_done = !server_pool_is_behind_router(server_pool) ||
		       list_server(history, &router->name, &router->address, server_pool->region,
				   STANDING_PRESENT);
	for (size_t replica = 0; replica < server_pool->replica_count; replica++) {
		const struct ring *ring = &server_pool->replicas[replica];
		for (size_t i = 0; is_done && i < ring->member_count; i++)
			is_done = list_server(history, &ring->members[i].name,
					      &ring->members[i].address, server_pool->region,
					      STANDING_PRESENT);
	}
	return is_done;
}

// Lists the config's servers, and after them all others that were ever known.
static bool list_servers(struct change *change) {
	const struct memlane_config *config = change->config;
	bool is_done = true;
	for (size_t i = 0; is_done && i < config->server_pool_count; i++)
		is_done = list_server_pool(change->history, config->server_pools[i]);
	for (size_t i = 0; is_done && i < change->earlier_count; i++) {
		const struct known_server *server = &change->earlier[i];
		is_done = list_server(change->history, &server->name, &server->address,
				      server->region, STANDING_ABSENT);
	}
	return is_done;
}

static bool has_region(const struct known_server *servers, size_t count, const char *region) {
	for (size_t i = 0; i < count; i++)
		if (servers[i].standing != STANDING_ABSENT &&
		    names_equal(servers[i].region, region))
			return true;
	return false;
}

// A server gets only its own region's deletes. If the old region is gone and the new one is new,
// the region has merely been renamed.
static bool has_changed_region(const struct change *change, const struct known_server *before,
			       const struct known_server *now) {
	return !names_equal(before->region, now->region) &&
	       (has_region(change->history->servers, change->history->server_count,
			   before->region) ||
		has_region(change->earlier, change->earlier_count, now->region));
}

// Returns 1 if deletes are waiting for the address, else 0 or a negative errno.
static int has_spooled_deletes(const struct change *change, const union socket_address *address,
			       struct error *error) {
	struct spool spool;
	int status = spool_open(&spool, change->directory, address, error);
	if (status == 0)
		status = !spool_is_empty(&spool);
	spool_close(&spool);
	return status;
}

// Decides whether a server of the config has missed deletes. A name that has a new address may
// still be the same machine, with all that it held.
static int judge_server(struct change *change, const struct known_server *now,
			struct error *error) {
	size_t index = endpoint_at(change->config, &now->address)->public.index;
	bool address_stayed = false, address_left = false, name_stayed = false, name_left = false;
	for (size_t i = 0; i < change->earlier_count; i++) {
		const struct known_server *before = &change->earlier[i];
		bool same_address = socket_address_equal(&before->address, &now->address);
		bool same_name = server_names_equal(&before->name, &now->name);
		if (before->standing == STANDING_ABSENT) {
			address_left |= same_address;
			name_left |= same_name;
		} else if (same_address || same_name) {
			address_stayed |= same_address;
			name_stayed |= same_name;
			int spooled =
				same_address ? 0
					     : has_spooled_deletes(change, &before->address, error);
			if (spooled < 0)
				return spooled;
			change->needs_flush[index] |=
				spooled || has_changed_region(change, before, now);
			change->is_untracked[index] |= before->standing == STANDING_UNTRACKED;
		}
	}
	change->needs_flush[index] |=
		!address_stayed && (address_left || (name_left && !name_stayed));
	return 0;
}

// A server that is about to be flushed holds nothing of a forgotten layout.
static bool note_untracked(struct change *change) {
	struct history *history = change->history;
	for (size_t i = 0; i < change->config->endpoint_count; i++) {
		if (!change->is_untracked[i] || change->needs_flush[i])
			continue;
		const struct endpoint **slot =
			array_append(history->untracked, history->untracked_count);
		if (slot == NULL)
			return false;
		*slot = change->config->endpoints[i];
		for (size_t j = 0; j < history->server_count; j++)
			if (history->servers[j].standing == STANDING_PRESENT &&
			    socket_address_equal(&history->servers[j].address, &(*slot)->address))
				history->servers[j].standing = STANDING_UNTRACKED;
	}
	return true;
}

// ---- The layouts ----

typedef bool ring_visitor(struct change *change, struct ring *ring);

// Whether the visitor returned true for any of them.
static bool visit_rings(struct change *change, struct layout *layout, ring_visitor *visit) {
	bool any = false;
	for (size_t i = 0; i < layout->server_pool_count; i++)
		for (size_t replica = 0; replica < layout->server_pools[i]->replica_count;
		     replica++)
			any |= visit(change, &layout->server_pools[i]->replicas[replica]);
	return any;
}

// Finds the member in the config by its address, or else by its name, which may have moved.
static void bind_member(const struct change *change, struct ring_member *member) {
	const struct history *history = change->history;
	member->endpoint = endpoint_at(change->config, &member->address);
	for (size_t i = 0; member->endpoint == NULL && i < history->server_count; i++) {
		const struct known_server *server = &history->servers[i];
		if (server->standing != STANDING_ABSENT &&
		    server_names_equal(&server->name, &member->name)) {
			member->address = server->address;
			member->endpoint = endpoint_at(change->config, &member->address);
		}
	}
	// A port that has become twemproxy's is not the server that it was.
	if (member->endpoint != NULL && member->endpoint->dialect == dialect_of(DIALECT_TWEMPROXY))
		member->endpoint = NULL;
}

// True if any member is in the config.
static bool bind_ring(struct change *change, struct ring *ring) {
	bool any = false;
	for (size_t i = 0; i < ring->member_count; i++) {
		bind_member(change, &ring->members[i]);
		any |= ring->members[i].endpoint != NULL;
	}
	return any;
}

static bool mark_untracked(struct change *change, struct ring *ring) {
	for (size_t i = 0; i < ring->member_count; i++)
		if (ring->members[i].endpoint != NULL)
			change->is_untracked[ring->members[i].endpoint->public.index] = true;
	return true;
}

static bool fails_to_build(UNUSED struct change *change, struct ring *ring) {
	return !ring_build(ring);
}

// False also if memory is short, which only keeps a layout that is not needed.
static bool layouts_equal(const struct cluster *left, const struct cluster *right) {
	if (strcmp(left->name, right->name) != 0)
		return false;
	struct buffer texts[] = {buffer_growing(HISTORY_LIMIT_BYTES),
				 buffer_growing(HISTORY_LIMIT_BYTES)};
	layout_print(&texts[0], left);
	layout_print(&texts[1], right);
	bool equal = !texts[0].overflowed && !texts[1].overflowed &&
		     span_equal(buffer_span(&texts[0]), buffer_span(&texts[1]));
	buffer_free(&texts[0]);
	buffer_free(&texts[1]);
	return equal;
}

static bool is_repeated_later(const struct change *change, size_t index) {
	const struct history *history = change->history;
	const struct cluster *cluster = &history->layouts[index].cluster;
	for (size_t i = index + 1; i < history->layout_count; i++)
		if (layouts_equal(cluster, &history->layouts[i].cluster))
			return true;
	const struct cluster *present = history->layouts[index].present;
	return present != NULL && layouts_equal(cluster, present);
}

static void drop_layout(struct history *history, size_t index) {
	layout_free(&history->layouts[index]);
	memmove(&history->layouts[index], &history->layouts[index + 1],
		(--history->layout_count - index) * sizeof(*history->layouts));
}

// A layout whose servers have all left is not needed, since each is flushed if it returns.
static bool update_layouts(struct change *change) {
	struct history *history = change->history;
	for (size_t i = history->layout_count; i-- > 0;) {
		struct layout *layout = &history->layouts[i];
		layout->present = cluster_find(change->config, layout->cluster.name);
		if (!visit_rings(change, layout, bind_ring) || is_repeated_later(change, i))
			drop_layout(history, i);
	}
	while (history->layout_count > FORMER_LAYOUT_LIMIT * change->config->cluster_count) {
		visit_rings(change, &history->layouts[0], mark_untracked);
		drop_layout(history, 0);
	}
	for (size_t i = 0; i < history->layout_count; i++)
		if (visit_rings(change, &history->layouts[i], fails_to_build))
			return false;
	return true;
}

static int apply_change(struct change *change, struct error *error) {
	const struct history *history = change->history;
	if (!list_servers(change))
		return out_of_memory(error);
	for (size_t i = 0; i < history->server_count; i++) {
		int status = history->servers[i].standing == STANDING_ABSENT
				     ? 0
				     : judge_server(change, &history->servers[i], error);
		if (status < 0)
			return status;
	}
	return update_layouts(change) && note_untracked(change) ? 0 : out_of_memory(error);
}

int history_update(struct history *history, const struct memlane_config *config,
		   const char *directory, bool needs_flush[ENDPOINT_LIMIT], struct error *error) {
	struct change change = {config,           directory,
				history,          history->server_count,
				history->servers, .needs_flush = needs_flush};
	history->server_count = 0;
	history->servers = NULL;
	int status = apply_change(&change, error);
	free(change.earlier);
	return status;
}

// ---- A key's former owners ----

struct search {
	const struct cluster *home;
	struct hashed_key *key;
	const struct endpoint **owners;
	size_t count, capacity;
	uint64_t seen[ENDPOINT_LIMIT / 64]; // a bit for each endpoint that needs no further look
};

// Marks the endpoint, and tells whether it was marked before.
static bool see(struct search *search, const struct endpoint *endpoint) {
	uint64_t *word = &search->seen[endpoint->public.index / 64];
	uint64_t bit = UINT64_C(1) << endpoint->public.index % 64;
	bool was_seen = (*word & bit) != 0;
	*word |= bit;
	return was_seen;
}

static void add_owner(struct search *search, const struct endpoint *endpoint) {
	if (!see(search, endpoint) && search->count < search->capacity &&
	    names_equal(endpoint->public.region, search->home->region))
		search->owners[search->count++] = endpoint;
}

static bool cluster_has_owner(const struct cluster *cluster, struct hashed_key *key,
			      const struct endpoint *endpoint) {
	const struct server_pool *server_pool = cluster_server_pool(cluster, key->text);
	for (size_t copy = 0; copy < server_pool_copies(server_pool); copy++)
		if (server_pool_owner(server_pool, copy, key) == endpoint)
			return true;
	return false;
}

// A server that owns the key in another cluster, now as then, has not seen it move.
static void search_layout(struct search *search, const struct layout *layout) {
	const struct server_pool *server_pool =
		cluster_server_pool(&layout->cluster, search->key->text);
	const struct cluster *other = layout->present != search->home ? layout->present : NULL;
	for (size_t replica = 0; replica < server_pool->replica_count; replica++) {
		const struct endpoint *owner =
			ring_find(&server_pool->replicas[replica], search->key)->endpoint;
		if (owner != NULL &&
		    (other == NULL || !cluster_has_owner(other, search->key, owner)))
			add_owner(search, owner);
	}
}

size_t config_former_owners(const struct memlane_config *config, const struct cluster *home,
			    struct hashed_key *key, const struct endpoint **owners,
			    size_t capacity) {
	const struct history *history = config->history;
	if (history == NULL || history->layout_count + history->untracked_count == 0)
		return 0;
	struct search search = {home, key, owners, .capacity = capacity};
	const struct server_pool *server_pool = cluster_server_pool(home, key->text);
	for (size_t copy = 0; copy < server_pool_copies(server_pool); copy++)
		see(&search, server_pool_owner(server_pool, copy, key));
	for (size_t i = 0; i < history->untracked_count; i++)
		add_owner(&search, history->untracked[i]);
	for (size_t i = 0; i < history->layout_count; i++)
		search_layout(&search, &history->layouts[i]);
	return search.count;
}

size_t memlane_config_former_owners(const struct memlane_config *config, const char *cluster,
				    const char *key, size_t key_length,
				    const struct memlane_server **servers, size_t capacity) {
	const struct cluster *home = cluster_find(config, cluster);
	const struct endpoint *owners[FORMER_OWNER_LIMIT];
	struct hashed_key hashed = {.text = {key, key_length}};
	size_t count = home != NULL ? config_former_owners(config, home, &hashed, owners,
							   ARRAY_LENGTH(owners))
				    : 0;
	for (size_t i = 0; i < MIN(count, capacity); i++)
		servers[i] = &owners[i]->public;
	return count;
}
