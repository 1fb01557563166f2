// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a spool directory remembers of earlier configs, so that a key that moves away from a server
// and back does not meet its old value there. docs/placement.md gives the rules and the file.
//
// Every server that may hold an old value is covered in one of two ways. While it stays in the
// config, it gets a delete for each write of a key that it once owned. If it leaves the config it
// misses those, so it is flushed when it returns.

#pragma once

#include "common/base/buffer.h"
#include "libmemlane/topology/topology.h"

// For each cluster of the present config.
#define FORMER_LAYOUT_LIMIT 32
#define HISTORY_LIMIT_BYTES (256 * MEBIBYTE)

enum server_standing {
	STANDING_PRESENT,
	// Present, and was in a layout that has been forgotten, so it may hold any key.
	STANDING_UNTRACKED,
	STANDING_ABSENT,
};

// A name and an address that some config has had together.
struct known_server {
	struct host_port name;
	union socket_address address;
	char region[NAME_LIMIT_BYTES + 1];
	enum server_standing standing;
};

// Where one cluster put its keys. Of the cluster only the name and the routes are filled in, and of
// a server pool only the placement and the replicas.
struct layout {
	struct cluster cluster;
	const struct cluster *present; // of that name in the config, or NULL
	size_t server_pool_count;
	struct server_pool **server_pools;
};

struct history {
	char *text; // of the file; owns the clusters' names and the prefixes
	size_t server_count;
	struct known_server *servers;
	size_t layout_count;
	struct layout *layouts; // the oldest first
	size_t untracked_count;
	const struct endpoint **untracked;
};

// Lengthens an array by one zeroed element and yields it, or NULL if memory is short.
#define array_append(array, count)                                                              \
	({                                                                                      \
		__typeof__(array) longer_ =                                                     \
			reallocarray((array), (count) + 1, sizeof(__typeof__(*(array))));       \
		if (longer_ != NULL) {                                                          \
			(array) = longer_;                                                      \
			longer_ = memset(&longer_[(count)++], 0, sizeof(__typeof__(*(array)))); \
		}                                                                               \
		longer_;                                                                        \
	})

// Reads the text of the file at `path` into a zeroed history. The rings are left to be built.
int history_parse(struct history *history, struct span text, const char *path, struct error *error);
// Prints the file: the history, and then the config's own layouts.
void history_print(struct buffer *text, const struct history *history,
		   const struct memlane_config *config);
// Two layouts that print the same put every key in the same place.
void layout_print(struct buffer *text, const struct cluster *cluster);

// Leaves in the history only what differs from the config, bound to the config's endpoints. Sets
// `needs_flush`, by index, for each endpoint that has missed deletes. It saves nothing.
int history_update(struct history *history, const struct memlane_config *config,
		   const char *directory, bool needs_flush[ENDPOINT_LIMIT], struct error *error);

void layout_free(struct layout *layout);
// Also of NULL.
void history_free(struct history *history);
