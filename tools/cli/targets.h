// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The servers that a subcommand asks: the one of --server, or those of --cluster FILE.

#pragma once

#include "bench/cluster_options.h"
#include "common/net/remote.h"

struct target_choice {
	const char *server;
	struct cluster_choice cluster;
	struct credential_settings credentials;
};

// Rows for a table whose settings hold a struct target_choice at the offset `base`.
// clang-format off
#define TARGET_OPTION_ROWS(base) \
	{"server", 's', OPTION_TEXT, (base) + offsetof(struct target_choice, server), "HOST:PORT", \
	 .help = "the server, if not " DEFAULT_TARGET "; [ADDRESS]:PORT for IPv6"}, \
	{"cluster", 'c', OPTION_TEXT, (base) + offsetof(struct target_choice, cluster.path), "FILE", \
	 .help = "ask every server of this cluster file"}, \
	{"from", 0, OPTION_TEXT, (base) + offsetof(struct target_choice, cluster.name), "CLUSTER", \
	 .help = "only those that serve this one of the file's clusters"}, \
	CREDENTIAL_OPTION_ROWS("", (base) + offsetof(struct target_choice, credentials))
// clang-format on
#define DEFAULT_TARGET "127.0.0.1:11211"

// Nothing here changes after loading, so threads share it without a lock.
struct targets {
	size_t count;
	const char **names; // HOST:PORT, in the file's order. Its routers are left out.
	struct memlane_config *config; // NULL without --cluster
	const struct credential_settings *credentials; // the flags', or else the file's
};

// `choice` must outlive the targets. End with targets_free(), also after a failure.
int targets_load(struct targets *targets, const struct target_choice *choice, struct error *error);
void targets_free(struct targets *targets);

// Opens a TCP connection to one of them, with any handshake and login.
int targets_connect(const struct targets *targets, size_t index, struct remote *remote,
		    struct error *error);
