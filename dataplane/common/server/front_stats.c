// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/front_stats.h"

#include "common/base/clock.h"
#include "common/proto/reply.h"

#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

static void print_seconds(const struct stat_writer *writer, const char *name, struct timeval time) {
	stat_format(writer, name, "%ld.%06ld", (long)time.tv_sec, (long)time.tv_usec);
}

void front_stats_print_process(uint64_t started_ms, const struct stat_writer *writer) {
	const struct stat_row rows[] = {
		{"pid", (uint64_t)getpid(), NO_METRIC},
		{"uptime", (clock_steady_ms() - started_ms) / 1000,
		 GAUGE_METRIC("uptime_seconds", "time since the process started")},
		{"time", clock_wall_ms() / 1000, NO_METRIC},
		{0},
	};
	stat_rows(writer, rows);
	struct rusage usage = {0};
	getrusage(RUSAGE_SELF, &usage);
	stat_text(writer, "version", PROTOCOL_VERSION);
	stat_text(writer, "memlane_version", MEMLANE_VERSION);
	stat_number(writer, "pointer_size", 8 * sizeof(void *));
	print_seconds(writer, "rusage_user", usage.ru_utime);
	print_seconds(writer, "rusage_system", usage.ru_stime);
}

void front_stats_print_general(const struct front_end *front, const struct stat_writer *writer) {
	uint64_t connection_count = front->connection_count;
	uint64_t buffer_bytes = front->budget.held_bytes + front_end_copied_bytes(front);
	const struct stat_row rows[] = {
		{"threads", front->settings->threads, NO_METRIC},
		{"max_connections", front->connection_limit,
		 GAUGE_METRIC("connection_limit", "the most that may be open")},
		{"curr_connections", connection_count,
		 GAUGE_METRIC("connections", "connections open")},
		{"connection_structures", connection_count + front->listeners.count, NO_METRIC},
		{"accepting_conns", front->accepting, NO_METRIC},
		{"buffer_bytes", buffer_bytes,
		 GAUGE_METRIC("buffer_bytes", "unfinished requests and unsent replies")},
		{"reload_failed", front->reload_failed || security_reload_failed(front->security),
		 GAUGE_METRIC("reload_failed", "1 if the latest reload was refused")},
		{0},
	};
	stat_rows(writer, rows);
	security_print_stats(front->security, writer);
}

void front_stats_print_settings(const struct front_end *front, const struct stat_writer *writer) {
	static const char *const protocols[] = {[PROTOCOL_AUTO] = "auto-negotiate",
						[PROTOCOL_ASCII] = "ascii",
						[PROTOCOL_BINARY] = "binary"};
	const struct serving_settings *settings = front->settings;
	stat_number(writer, "tcpport", settings->tcp_port);
	stat_number(writer, "udpport", front->listeners.udp.first);
	stat_list(writer, "inter", &settings->listen,
		  settings->unix_path ? "NULL" : DEFAULT_LISTEN);
	stat_text(writer, "domain_socket", settings->unix_path);
	stat_format(writer, "umask", "%" PRIo64, settings->unix_mode);
	stat_number(writer, "tcp_backlog", settings->backlog);
	stat_text(writer, "binding_protocol", protocols[settings->protocol]);
	stat_number(writer, "maxconns", front->connection_limit);
	stat_number(writer, "verbosity", settings->verbosity);
	stat_number(writer, "num_threads", settings->threads);
	stat_number(writer, "reqs_per_event", settings->turn_requests);
	stat_number(writer, "idle_timeout", settings->idle_timeout_s);
	stat_number(writer, "buffer_limit", settings->buffer_limit_bytes);
	security_print_settings(&settings->security, writer);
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

void front_stats_print_listeners(const struct front_end *front, const struct stat_writer *writer) {
	for (size_t i = 0; i < front->listeners.count; i++)
		print_listener(&front->listeners.sockets[i], writer);
}

void front_stats_print_connections(struct connection_set *set, const struct stat_writer *writer) {
	pthread_mutex_lock(&set->lock);
	for (const struct connection *connection = LIST_FIRST(&set->all); connection != NULL;
	     connection = LIST_NEXT(connection, link))
		print_connection(connection, writer);
	pthread_mutex_unlock(&set->lock);
}
