// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The state of a client and of its batches, which every file in this folder works on. Both belong
// to one thread at a time, so there are no locks.

#pragma once

#include "libmemlane/policy/local_cache.h"
#include "libmemlane/transport/server.h"

#define VAIN_WAIT_SLOTS 256

TAILQ_HEAD(operation_list, operation);
TAILQ_HEAD(batch_list, memlane_batch);

struct memlane_client {
	struct transport transport;
	const struct memlane_config *config;
	const struct cluster *home; // the cluster that the client is in
	enum memlane_mode modes[CLUSTER_LIMIT];
	uint32_t replica_choice; // modulo the number of replicas, the one that it reads first

	struct operation_list live; // all that have begun and not ended
	struct operation_list runnable; // their next step is due
	struct operation_list sleeping; // in the order of waking
	struct keyset last_writes; // for each key, the latest write that is still under way
	// By their hash, keys whose lease holder a MEMLANE_LEASE has lately waited for in vain.
	struct vain_wait {
		uint64_t hash, until_ms;
	} vain_waits[VAIN_WAIT_SLOTS];

	struct batch_list running; // the earliest deadline first
	struct batch_list ready; // those that may have a callback due
	bool is_processing; // callbacks may be on the stack, so no call may block
	// The blocking calls use these alternately, as one call's result may be the next one's
	// input.
	struct memlane_batch *calls[2];

	struct local_cache local;
};

// Requests that run together, in rounds, under one deadline.
struct memlane_batch {
	struct memlane_client *client;
	struct memlane_batch_options options;
	size_t count, capacity;
	struct operation **operations;
	size_t round_start, round_end; // the present round's range of `operations`
	size_t rounds;
	size_t value_bytes; // that its reads have kept
	size_t pending; // operations of this round that have not ended
	size_t delaying_loads; // of those, the ones that may soon need the loader too
	struct operation_list loads; // those that wait for the loader to be called
	size_t load_count;
	bool running, ready; // it is in the client's list of that name
	bool blocking; // memlane_batch_run() started it
	uint64_t deadline_ms;
	TAILQ_ENTRY(memlane_batch) running_link, ready_link;
};

static inline bool client_mirrors_to(const struct memlane_client *client,
				     const struct cluster *cluster) {
	return cluster != NULL && client->modes[cluster->index] == MEMLANE_MIRROR;
}

// A mirror is a drained cluster to all but those who ask the function above.
static inline enum memlane_mode client_mode(const struct memlane_client *client,
					    const struct cluster *cluster) {
	if (client_mirrors_to(client, cluster))
		return MEMLANE_DRAINED;
	return cluster != NULL ? client->modes[cluster->index] : MEMLANE_SERVING;
}

static inline struct server *client_server(const struct memlane_client *client,
					   const struct endpoint *endpoint) {
	return &client->transport.servers[endpoint->public.index];
}

static inline bool client_has_server(const struct memlane_client *client,
				     const struct memlane_server *server) {
	return server != NULL && server == memlane_config_server(client->config, server->index);
}
