// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the operator asks of the control plane: flags, over a file, over defaults.

#pragma once

#include "common/config/cache_settings.h"
#include "common/config/config.h"
#include "common/net/udp_settings.h"

#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>

#define DEFAULT_LISTEN "127.0.0.1"

struct control_settings {
	struct option_list listen; // each value is a comma-separated list; empty for the default
	uint64_t tcp_port;
	uint64_t udp_port;
	const char *unix_path;
	uint64_t unix_mode;
	uint64_t backlog;
	uint64_t protocol; // an enum session_protocol
	const char *metrics;

	uint64_t threads;
	uint64_t connection_limit;
	uint64_t turn_requests;
	uint64_t buffer_limit_bytes;
	uint64_t idle_timeout_s;

	struct udp_settings udp;
	bool flush_disabled;
	bool dumps_disabled;

	bool daemon;
	const char *pid_path;
	const char *user;
	bool core_dumps;
	uint64_t verbosity;
	bool print_version;
	bool check_config;

	struct cache_settings cache;
	uint64_t smallest_payload_bytes; // -n, from which the cache's smallest chunk follows
	const char *store_node; // from which the cache's placement follows
	const char *cold_after; // with the next, gives the cache's rules for an outage
	bool temporary_store;
	struct option_list extended; // -o

	const char *config_path;
	char config_location[PATH_MAX]; // the same, still right after a daemon has left its
					// directory
	bool has_dataplane_section;
	struct config config;
	struct command_line line;
};

// The options of a program that runs the control plane, and takes its flags beside its own. They
// may also be given in the file's [dataplane] section. The caller sets their defaults.
struct supervisor_options {
	const struct option_table *table;
	void *settings;
};

extern const struct option_table control_options;

// `supervisor` is NULL in the control plane itself. End with control_settings_free(), also after a
// failure.
int control_settings_load(struct control_settings *settings,
			  const struct supervisor_options *supervisor, int argc, char **argv,
			  struct error *error);
// Loads what `running` was loaded from again: the same flags, over the file as it is now.
int control_settings_reload(struct control_settings *fresh, const struct control_settings *running,
			    const struct supervisor_options *supervisor, struct error *error);
void control_settings_free(struct control_settings *settings);

// memcached serves every address by default, so a server without --listen says that it does not.
void control_settings_log_default_listen(const struct control_settings *settings);

// Prints every setting in force, as a file that would give the same.
void control_settings_print(const struct control_settings *settings, FILE *stream);

// Whether --listen has this address, bare, or a wildcard for it. No name is resolved.
bool control_settings_listen_at(const struct control_settings *settings,
				const struct in6_addr *address);

// Writes the control plane's flags as they were given, each as one word from malloc(), for a
// supervisor to pass on. Returns their number, at most COMMAND_LINE_LIMIT, or -ENOMEM.
int control_settings_forward(const struct control_settings *settings, char **words);
