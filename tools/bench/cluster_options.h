// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The options and the libmemlane client of the subcommands that take a cluster file: `bench
// cluster` here, and several in tools/cli.

#pragma once

#include "common/net/credentials.h"

#include <memlane.h>

struct cluster_choice {
	const char *path;
	const char *name;
	struct credential_settings credentials; // if any is given, they replace the file's
};

// Rows for a table whose settings hold a struct cluster_choice at the offset `base`.
// clang-format off
#define CLUSTER_OPTION_ROWS(base) \
	{"cluster", 'c', OPTION_TEXT, (base) + offsetof(struct cluster_choice, path), "FILE", \
	 .help = "find each key's servers in this cluster file"}, \
	{"from", 0, OPTION_TEXT, (base) + offsetof(struct cluster_choice, name), "CLUSTER", \
	 .help = "act as a client in this one of the file's clusters"}
// clang-format on

// Zero it to start, and end it with cluster_session_close(), also after a failure.
struct cluster_session {
	struct memlane_config *config;
	struct memlane_client *client;
};

// Loading only reads the file and checks that it has the cluster. Opening also makes the client.
int cluster_session_load(struct cluster_session *session, const struct cluster_choice *choice,
			 struct error *error);
int cluster_session_open(struct cluster_session *session, const struct cluster_choice *choice,
			 struct error *error);
void cluster_session_close(struct cluster_session *session);

// Makes one request, again over TCP if its datagram is lost. Returns 1 for MEMLANE_OK, 0 for a
// miss, or else a negative errno.
int cluster_session_call(struct cluster_session *session, const struct memlane_request *request,
			 const struct memlane_result **result, struct error *error);

int cluster_check_key(const char *key, struct error *error);
