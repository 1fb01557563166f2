// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/server_stats.h"

#include "common/server/front_stats.h"
#include "common/store/grace.h"
#include "server/worker.h"
#include "stats/stats.h"

// Of both planes. A data plane that has ended leaves its list behind.
static struct option_names pending_keys(const struct server *server) {
	const struct store *store = cache_store(server->service.cache);
	struct option_names names = server->pending;
	char keys[PENDING_KEYS_BYTES] = "";
	if (store_has_data_plane(store))
		memcpy(keys, store->header->pending_keys, sizeof(keys) - 1);
	keys[strspn(keys, "abcdefghijklmnopqrstuvwxyz0123456789-,")] = '\0';
	option_names_add(&names, keys);
	return names;
}

static void print_general(void *context, const struct stat_writer *writer) {
	const struct server *server = context;
	struct option_names pending = pending_keys(server);
	uint64_t pending_count = pending.text[0] != '\0';
	for (const char *next = pending.text; *next != '\0'; next++)
		pending_count += *next == ',';
	const struct stat_row rows[] = {
		{"restart_pending", pending_count,
		 GAUGE_METRIC("restart_pending", "reloaded settings that wait for a restart")},
		{0},
	};
	front_stats_print_general(&server->front, writer);
	stat_rows(writer, rows);
}

static void print_settings(void *context, const struct stat_writer *writer) {
	const struct server *server = context;
	const struct control_settings *settings = server->settings;
	front_stats_print_settings(&server->front, writer);
	stat_list(writer, "udp_allow", &settings->udp.allow, "NULL");
	stat_number(writer, "udp_source_limit", settings->udp.source_limit_bytes);
	stat_number(writer, "udp_reply_limit", settings->udp.reply_limit_bytes);
	stat_number(writer, "udp_key_limit", settings->udp.key_limit);
	stat_yes_no(writer, "udp_writes", settings->udp.writes);
	stat_text(writer, "store_node", settings->store_node);
	struct option_names pending = pending_keys(server);
	stat_text(writer, "restart_pending_keys", pending.text[0] != '\0' ? pending.text : NULL);
	stat_yes_no(writer, "flush_enabled", !settings->flush_disabled);
	stat_yes_no(writer, "dump_enabled", !settings->dumps_disabled);
	stat_yes_no(writer, "watch_enabled", !settings->watch_disabled);
}

static void print_connections(void *context, const struct stat_writer *writer) {
	struct server *server = context;
	front_stats_print_listeners(&server->front, writer);
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		front_stats_print_connections(&server->workers[i].loop.connections, writer);
}

void server_stats_start(struct server *server) {
	struct server_stats_hooks hooks = {print_general, print_settings, print_connections,
					   server};
	stats_start(server->service.stats, server->service.cache, &hooks);
	if (server->settings->prefix_delimiter != NULL)
		stats_start_detail(server->service.stats, server->settings->prefix_delimiter[0]);
}
