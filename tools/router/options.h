// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-router's flags. Those that memcached has keep its letters and long names.

#pragma once

#include "common/config/serving_settings.h"

#include <limits.h>

struct router_settings {
	struct serving_settings serving;
	const char *cluster_path;
	const char *servers;
	const char *placement;
	const char *home_cluster;
	struct option_list client_settings;
	struct option_list lease_prefixes;
	const char *spool_path;
	uint64_t value_limit_bytes;
	uint64_t udp_port;
	bool flush_disabled;
	bool check_config;
	bool print_version;

	// The absolute form of cluster_path, which stays right after a daemon has left its
	// directory. Symbolic links stay in it, so that a reload follows one that has been
	// replaced.
	char cluster_location[PATH_MAX];
};

int router_settings_load(struct router_settings *settings, int argc, char **argv,
			 struct error *error);
// Prints every setting in force.
void router_settings_print(const struct router_settings *settings, FILE *stream);
