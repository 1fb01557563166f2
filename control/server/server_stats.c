// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/server_stats.h"

#include "server/worker.h"
#include "stats/stats.h"

#include <inttypes.h>
#include <sys/epoll.h>

static void print_list(const struct stat_writer *writer, const char *name,
		       const struct option_list *list, const char *fallback) {
	char storage[1024];
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	for (size_t i = 0; i < list->count; i++) {
		buffer_append(&text, i > 0 ? SPAN(",") : SPAN(""));
		buffer_append_escaped(&text, span_of(list->values[i]));
	}
	writer->emit(writer->context, span_of(name),
		     text.length > 0 ? buffer_span(&text) : span_of(fallback));
}

static void print_general(void *context, const struct stat_writer *writer) {
	struct server *server = context;
	uint64_t connection_count = server->connection_count;
	uint64_t buffer_bytes =
		server->budget.held_bytes + value_refs_copied_bytes(server->service.cache);
	const struct stat_row rows[] = {
		{"threads", server->settings->threads, NO_METRIC},
		{"max_connections", server->connection_limit,
		 GAUGE_METRIC("connection_limit", "the most that may be open")},
		{"curr_connections", connection_count,
		 GAUGE_METRIC("connections", "connections open")},
		{"connection_structures", connection_count + server->listeners.count, NO_METRIC},
		{"accepting_conns", server->accepting, NO_METRIC},
		{"buffer_bytes", buffer_bytes,
		 GAUGE_METRIC("buffer_bytes", "unfinished requests and unsent replies")},
		{"reload_failed", server->reload_failed,
		 GAUGE_METRIC("reload_failed", "1 if the latest reload was refused")},
		{0},
	};
	stat_rows(writer, rows);
}

static void print_socket_settings(const struct control_settings *settings,
				  const struct stat_writer *writer) {
	static const char *const protocols[] = {[PROTOCOL_AUTO] = "auto-negotiate",
						[PROTOCOL_ASCII] = "ascii",
						[PROTOCOL_BINARY] = "binary"};
	stat_number(writer, "tcpport", settings->tcp_port);
	stat_number(writer, "udpport", settings->udp_port);
	print_list(writer, "inter", &settings->listen,
		   settings->unix_path ? "NULL" : DEFAULT_LISTEN);
	stat_text(writer, "domain_socket", settings->unix_path);
	stat_format(writer, "umask", "%" PRIo64, settings->unix_mode);
	stat_number(writer, "tcp_backlog", settings->backlog);
	stat_text(writer, "binding_protocol", protocols[settings->protocol]);
	print_list(writer, "udp_allow", &settings->udp.allow, "NULL");
	stat_number(writer, "udp_source_limit", settings->udp.source_limit_bytes);
	stat_number(writer, "udp_reply_limit", settings->udp.reply_limit_bytes);
	stat_number(writer, "udp_key_limit", settings->udp.key_limit);
	stat_yes_no(writer, "udp_writes", settings->udp.writes);
}

static void print_settings(void *context, const struct stat_writer *writer) {
	const struct server *server = context;
	const struct control_settings *settings = server->settings;
	print_socket_settings(settings, writer);
	stat_number(writer, "maxconns", server->connection_limit);
	stat_number(writer, "verbosity", settings->verbosity);
	stat_number(writer, "num_threads", settings->threads);
	stat_number(writer, "reqs_per_event", settings->turn_requests);
	stat_number(writer, "idle_timeout", settings->idle_timeout_s);
	stat_number(writer, "buffer_limit", settings->buffer_limit_bytes);
	stat_text(writer, "store_node", settings->store_node);
	stat_yes_no(writer, "flush_enabled", !settings->flush_disabled);
	stat_yes_no(writer, "dump_enabled", !settings->dumps_disabled);
}

static void print_address(const struct stat_writer *writer, const char *name,
			  const union ip_or_unix_address *address, int type) {
	stat_text(writer, name, socket_name_of(address, type).text);
}

static void print_listener(const struct listener *listener, const struct stat_writer *outer) {
	struct stat_scope scope;
	const struct stat_writer *writer =
		stat_scope_open(&scope, outer, "%d:", listener->descriptor);
	print_address(writer, "addr", &listener->address, listener->type);
	stat_text(writer, "state", listener->type == SOCK_STREAM ? "conn_listening" : "conn_read");
}

static void print_connection(const struct connection *connection, const struct stat_writer *outer) {
	union ip_or_unix_address peer = {0};
	union ip_or_unix_address local = {0};
	if (getpeername(connection->descriptor, &peer.any, &(socklen_t){sizeof(peer)}) < 0 ||
	    getsockname(connection->descriptor, &local.any, &(socklen_t){sizeof(local)}) < 0)
		return;
	struct stat_scope scope;
	const struct stat_writer *writer =
		stat_scope_open(&scope, outer, "%d:", connection->descriptor);
	// A Unix socket's client has no name of its own.
	print_address(writer, "addr", local.any.sa_family == AF_UNIX ? &local : &peer, SOCK_STREAM);
	print_address(writer, "listen_addr", &local, SOCK_STREAM);
	stat_text(writer, "state", connection->events == EPOLLOUT ? "conn_mwrite" : "conn_waiting");
	stat_number(writer, "secs_since_last_cmd", connection_idle_ms(connection) / 1000);
}

static void print_connections(void *context, const struct stat_writer *writer) {
	struct server *server = context;
	for (size_t i = 0; i < server->listeners.count; i++)
		print_listener(&server->listeners.sockets[i], writer);
	for (size_t i = 0; i < server->settings->threads; i++) {
		struct connection_set *set = &server->workers[i].connections;
		pthread_mutex_lock(&set->lock);
		for (const struct connection *connection = LIST_FIRST(&set->all);
		     connection != NULL; connection = LIST_NEXT(connection, link))
			print_connection(connection, writer);
		pthread_mutex_unlock(&set->lock);
	}
}

void server_stats_start(struct server *server) {
	struct server_stats_hooks hooks = {print_general, print_settings, print_connections,
					   server};
	stats_start(server->service.stats, server->service.cache, &hooks);
}
