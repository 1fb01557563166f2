// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/copy/side.h"

#include "common/base/clock.h"

#include <fnmatch.h>
#include <stdlib.h>

// The first memcached whose meta commands take any key, and answer as they do today.
#define OLDEST_MEMCACHED "1.6.10"

// ---- Connections ----

int peer_flush(struct peer *peer, struct error *error) {
	if (!peer->is_open) {
		int status = remote_open_as(&peer->remote, peer->name, peer->credentials, error);
		if (status < 0)
			return status;
		peer->is_open = true;
	}
	return remote_flush(&peer->remote, &peer->output, error);
}

int side_flush(struct side *side, struct error *error) {
	int status = 0;
	FOR_EACH_PEER (peer, side) {
		if (status == 0 && peer->output.length > 0)
			status = peer_flush(peer, error);
	}
	return status;
}

void peer_disconnect(struct peer *peer) {
	if (peer->is_open)
		remote_close(&peer->remote);
	peer->is_open = false;
	buffer_free(&peer->output);
}

void side_disconnect(struct side *side) {
	FOR_EACH_PEER (peer, side) {
		peer_disconnect(peer);
	}
}

// ---- Stats ----

typedef int stat_visitor(struct peer *peer, struct span name, struct span value, void *context,
			 struct error *error);

static int visit_peer_stats(struct peer *peer, const char *command, stat_visitor *visit,
			    void *context, struct error *error) {
	struct span name;
	struct span value;
	buffer_append_format(&peer->output, "%s\r\n", command);
	int status = peer_flush(peer, error);
	while (status == 0 &&
	       (status = remote_read_stat(&peer->remote, &name, &value, error)) > 0) {
		status = visit(peer, name, value, context, error);
	}
	return status;
}

static int visit_stats(struct side *side, const char *command, stat_visitor *visit, void *context,
		       struct error *error) {
	int status = 0;
	FOR_EACH_PEER (peer, side) {
		if (status == 0)
			status = visit_peer_stats(peer, command, visit, context, error);
	}
	return status;
}

static bool is_too_old(struct span version) {
	char text[32];
	snprintf(text, sizeof(text), "%.*s", SPAN_FORMAT(version));
	return strverscmp(text, OLDEST_MEMCACHED) < 0;
}

static int learn_kind(struct peer *peer, struct span name, struct span value, UNUSED void *context,
		      struct error *error) {
	if (span_equal(name, SPAN("router")))
		return error_set(error, -EINVAL,
				 "%s is a router; name its servers, or its cluster file",
				 peer->name);
	if (span_equal(name, SPAN("version")) && is_too_old(value))
		return error_set(error, -ENOTSUP,
				 "%s is memcached %.*s, and a copy needs " OLDEST_MEMCACHED
				 " or later",
				 peer->name, SPAN_FORMAT(value));
	peer->is_memlane |= span_equal(name, SPAN("memlane_version"));
	if (span_equal(name, SPAN("time")) && span_to_unsigned(value, &peer->time_s))
		peer->time_read_ms = clock_steady_ms();
	return 0;
}

static int check_target_setting(struct peer *peer, struct span name, struct span value,
				UNUSED void *context, struct error *error) {
	if (!peer->is_memlane)
		return error_set(
			error, -ENOTSUP,
			"the target %s is not memlane, and memcached's readers would take a "
			"copy's leases for values; a mirror keeps a memcached warm",
			peer->name);
	bool is_needed =
		span_equal(name, SPAN("cas_enabled")) || span_equal(name, SPAN("dump_enabled"));
	if (is_needed && span_equal(value, SPAN("no")))
		return error_set(error, -ENOTSUP,
				 "the copy could not be checked on %s; run it without -C and -X",
				 peer->name);
	return 0;
}

int side_check_target(struct side *side, struct error *error) {
	return visit_stats(side, "stats settings", check_target_setting, NULL, error);
}

static int add_activity(UNUSED struct peer *peer, struct span name, struct span value,
			void *context, UNUSED struct error *error) {
	static const struct {
		const char *name;
		bool removes;
	} write_stats[] = {
		{"cmd_set", false},   {"cmd_touch", false},       {"incr_hits", false},
		{"decr_hits", false}, {"delete_hits", true},      {"delete_misses", true},
		{"cmd_flush", true},  {"cmd_flush_prefix", true},
	};
	struct activity *activity = context;
	uint64_t count = 0;
	span_to_unsigned(value, &count);
	if (span_equal(name, SPAN("evictions")))
		activity->evictions += count;
	for (size_t i = 0; i < ARRAY_LENGTH(write_stats); i++) {
		if (!span_equal(name, span_of(write_stats[i].name)))
			continue;
		activity->writes += count;
		activity->removals += write_stats[i].removes ? count : 0;
	}
	return 0;
}

int side_read_activity(struct side *side, struct activity *activity, struct error *error) {
	*activity = (struct activity){0};
	return visit_stats(side, "stats", add_activity, activity, error);
}

// ---- Servers and their keys ----

static int add_server_pool(struct side *side, const struct server_pool *server_pool,
			   struct error *error) {
	if (server_pool_is_behind_router(server_pool))
		return error_set(
			error, -ENOTSUP,
			"pool '%s' is behind a router that places keys in its own way; copy "
			"its servers one by one",
			server_pool->name);
	for (const struct ring *ring = server_pool->replicas;
	     ring < server_pool->replicas + server_pool->replica_count; ring++) {
		for (size_t i = 0; i < ring->member_count; i++) {
			const struct endpoint *endpoint = ring->members[i].endpoint;
			side->peers[endpoint->public.index] = (struct peer){
				.name = endpoint->public.name, .address = endpoint->address};
		}
	}
	return 0;
}

static int load_cluster(struct side *side, const char *path, const char *name,
			struct error *error) {
	struct memlane_error cause;
	side->config = memlane_config_load(path, &cause);
	if (side->config == NULL)
		return error_set(error, -EINVAL, "%s", cause.text);
	side->peers = calloc(side->config->endpoint_count, sizeof(*side->peers));
	if (side->peers == NULL)
		return out_of_memory(error);
	side->peer_count = side->config->endpoint_count;
	int status = cluster_choose(side->config, name, &side->cluster, error);
	for (size_t i = 0; status == 0 && i < side->cluster->route_count; i++)
		status = add_server_pool(side, side->cluster->routes[i].server_pool, error);
	return status;
}

static int load_server(struct side *side, const char *name, struct error *error) {
	side->peers = calloc(1, sizeof(*side->peers));
	if (side->peers == NULL)
		return out_of_memory(error);
	side->peer_count = 1;
	side->peers->name = name;
	return remote_find_address(name, SOCK_STREAM, &side->peers->address, error);
}

static bool names_file(const char *place) {
	return fnmatch("@(*/*|*.ini|*.conf)", place, FNM_EXTMATCH) == 0;
}

int side_open(struct side *side, const struct side_options *options, const char *cluster_path,
	      struct error *error) {
	int status = cluster_path != NULL ? load_cluster(side, cluster_path, options->place, error)
		     : names_file(options->place) ? load_cluster(side, options->place, NULL, error)
						  : load_server(side, options->place, error);
	if (status < 0)
		return status;
	FOR_EACH_PEER (peer, side) {
		peer->output = buffer_growing(SIZE_MAX);
		peer->credentials =
			side->config == NULL || credentials_are_given(&options->credentials)
				? &options->credentials
				: &side->config->settings.credentials;
	}
	return visit_stats(side, "stats", learn_kind, NULL, error);
}

void side_close(struct side *side) {
	if (side->peers != NULL)
		side_disconnect(side);
	free(side->peers);
	memlane_config_free(side->config);
}

size_t side_owners(const struct side *side, struct span key, struct peer *owners[REPLICA_LIMIT]) {
	if (side->config == NULL) {
		owners[0] = side->peers;
		return 1;
	}
	struct hashed_key hashed = {.text = key};
	const struct server_pool *server_pool = cluster_server_pool(side->cluster, key);
	size_t copy = 0;
	do
		owners[copy] =
			&side->peers[server_pool_owner(server_pool, copy, &hashed)->public.index];
	while (++copy < server_pool->replica_count);
	return copy;
}

bool side_places_at(const struct side *side, struct span key, const union socket_address *address) {
	struct peer *owners[REPLICA_LIMIT];
	size_t count = side_owners(side, key, owners);
	for (size_t i = 0; i < count; i++)
		if (socket_address_equal(&owners[i]->address, address))
			return true;
	return false;
}

bool side_has(const struct side *side, const union socket_address *address) {
	FOR_EACH_PEER (peer, side) {
		if (socket_address_equal(&peer->address, address))
			return true;
	}
	return false;
}
