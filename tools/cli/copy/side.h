// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The source or the target of a copy: one server or a cluster, with a connection to each server.

#pragma once

#include "common/net/remote.h"
#include "libmemlane/topology/topology.h"

struct side_options {
	const char *place; // HOST:PORT, a cluster file, or a cluster's name
	struct credential_settings credentials;
};

struct peer {
	const char *name; // NULL for a server of the file that has no keys of this cluster
	union socket_address address;
	const struct credential_settings *credentials;
	struct remote remote; // open from the first request on
	bool is_open;
	struct buffer output; // requests that are yet to be sent
	size_t unread_count; // of those, the ones whose replies do not matter
	bool is_memlane;
	uint64_t time_s, time_read_ms; // its Unix time, and our steady time when it had said so
};

struct side {
	struct memlane_config *config; // NULL for one server
	const struct cluster *cluster;
	size_t peer_count;
	struct peer *peers; // by the index of the config's endpoints
};

// What a side's servers have done since their start, added up.
struct activity {
	uint64_t writes; // of every kind
	uint64_t removals; // those that are deletes or flushes
	uint64_t evictions;
};

#define FOR_EACH_PEER(peer, side)                                                               \
	for (struct peer * (peer) = (side)->peers; (peer) < (side)->peers + (side)->peer_count; \
	     (peer)++)                                                                          \
		if ((peer)->name != NULL)

// `cluster_path` is the file of which `options` names a cluster, or NULL. Every server must answer.
// End with side_close(), also after a failure.
int side_open(struct side *side, const struct side_options *options, const char *cluster_path,
	      struct error *error);
void side_close(struct side *side);

// Fails unless every server has what a target needs.
int side_check_target(struct side *side, struct error *error);
int side_read_activity(struct side *side, struct activity *activity, struct error *error);

// The key's server in each replica. Returns their number.
size_t side_owners(const struct side *side, struct span key, struct peer *owners[REPLICA_LIMIT]);
// Whether the server at this address is one of those, and whether it is any of the side's.
bool side_places_at(const struct side *side, struct span key, const union socket_address *address);
bool side_has(const struct side *side, const union socket_address *address);

// Sends what is in the output of one server, or of each.
int peer_flush(struct peer *peer, struct error *error);
int side_flush(struct side *side, struct error *error);
// The next request connects again.
void peer_disconnect(struct peer *peer);
void side_disconnect(struct side *side);
