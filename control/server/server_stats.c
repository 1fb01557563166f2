// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/server_stats.h"

#include "common/server/front_stats.h"
#include "server/worker.h"
#include "stats/stats.h"

static void print_general(void *context, const struct stat_writer *writer) {
	const struct server *server = context;
	front_stats_print_general(&server->front, writer);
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
