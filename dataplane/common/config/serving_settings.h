// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memcached's flags for sockets, connections and the process, which memlane-control and
// memlane-router both take. control_options.h explains the columns.

#pragma once

#include "common/config/config.h"
#include "common/config/security_settings.h"

#define DEFAULT_LISTEN "127.0.0.1"
#define DEFAULT_BUFFER_LIMIT_BYTES (64 * MEBIBYTE)
#define EXTENDED_LIMIT_BYTES (8 * KIBIBYTE)
#define DAY_S 86400

// A program's settings have this as their member `serving`.
struct serving_settings {
	// Each program has its own rows for these three, since their defaults differ.
	uint64_t tcp_port;
	uint64_t threads;
	uint64_t buffer_limit_bytes;

	struct option_list listen;
	const char *unix_path;
	uint64_t unix_mode;
	uint64_t backlog;
	uint64_t protocol; // an enum session_protocol
	const char *metrics;
	struct security_settings security;

	uint64_t connection_limit;
	uint64_t turn_requests;
	uint64_t idle_timeout_s;

	bool daemon;
	const char *pid_path;
	const char *user;
	bool core_dumps;
	uint64_t verbosity;
	struct option_list extended;
	char extended_words[EXTENDED_LIMIT_BYTES]; // the texts that -o gives to other options
};

// clang-format off
#define LISTENING_OPTIONS(NESTED) \
	NESTED("listen", 'l', LIST, serving.listen, RESTART, "HOST[:PORT],...", NULL, 0, 0, \
	       "addresses to serve (default " DEFAULT_LISTEN ")") \
	NESTED("unix-socket", 's', TEXT, serving.unix_path, RESTART, "PATH", NULL, 0, 0, \
	       "serve this Unix socket in place of the network") \
	NESTED("unix-mask", 'a', OCTAL, serving.unix_mode, RESTART, "MODE", "700", 0, 0777, \
	       "permissions of the Unix socket, in octal") \
	NESTED("listen-backlog", 'b', NUMBER, serving.backlog, RESTART, "COUNT", "1024", 1, INT32_MAX, \
	       "connections that may wait to be accepted") \
	NESTED("protocol", 'B', CHOICE, serving.protocol, RESTART, "auto|ascii|binary", "auto", 0, 0, \
	       "protocol that clients must speak") \
	NESTED("metrics", 0, TEXT, serving.metrics, RESTART, "[ADDRESS:]PORT", NULL, 0, 0, \
	       "serve /metrics and /health over HTTP here; a bare port is on 127.0.0.1")

#define CONNECTION_OPTIONS(NESTED) \
	NESTED("conn-limit", 'c', NUMBER, serving.connection_limit, RELOAD, "COUNT", "1024", 1, 1 << 24, \
	       "connections open at once") \
	NESTED("max-reqs-per-event", 'R', NUMBER, serving.turn_requests, RELOAD, "COUNT", "128", 1, \
	       INT32_MAX, \
	       "requests of one connection before the others have their turn") \
	NESTED("idle-timeout", 0, SECONDS, serving.idle_timeout_s, RELOAD, "SECONDS", "0", 0, \
	       365 * DAY_S, \
	       "close a connection that has been silent for this long; 0 for never")

#define PROCESS_OPTIONS(NESTED) \
	NESTED("daemon", 'd', FLAG, serving.daemon, RESTART, NULL, NULL, 0, 0, \
	       "go into the background once serving") \
	NESTED("pidfile", 'P', TEXT, serving.pid_path, RESTART, "PATH", NULL, 0, 0, \
	       "write the process id here") \
	NESTED("user", 'u', TEXT, serving.user, RESTART, "NAME", NULL, 0, 0, \
	       "when started by root, run as this user") \
	NESTED("enable-coredumps", 'r', FLAG, serving.core_dumps, RESTART, NULL, NULL, 0, 0, \
	       "allow core dumps, which leave any store out") \
	NESTED("verbose", 'v', COUNT, serving.verbosity, RELOAD, NULL, NULL, 0, 0, \
	       "log start and stop; given twice, every connection") \
	NESTED("extended", 'o', LIST, serving.extended, RELOAD, "NAME[=VALUE],...", NULL, 0, 0, \
	       "memcached's extended options; idle_timeout, read_buf_mem_limit and most ssl_* " \
	       "have an effect")

#define ABSENT_COMMAND_OPTIONS(MEMCACHED_ONLY) \
	MEMCACHED_ONLY("enable-shutdown", 'A', IGNORED, NULL, \
	       "there is no shutdown command; send SIGTERM")
// clang-format on

// Applies -o to `settings`, which `table` describes and `serving` is a part of. Options that have
// no meaning here draw a warning if `warn` is set.
int serving_apply_extended(struct serving_settings *serving, const struct option_table *table,
			   void *settings, bool warn, struct error *error);

// Gives --buffer-limit its default, of at least `ample_bytes`, and checks it.
int serving_fit_buffer_limit(struct serving_settings *serving, uint64_t value_limit_bytes,
			     uint64_t ample_bytes, struct error *error);
int serving_check_security(const struct serving_settings *serving, struct error *error);
int serving_check_metrics(const struct serving_settings *serving, struct error *error);

bool serving_listens_by_default(const struct serving_settings *serving);
