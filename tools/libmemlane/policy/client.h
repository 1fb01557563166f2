// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A client: the transport, and the requests that are under way on it.

#pragma once

#include "libmemlane/policy/local.h"
#include "libmemlane/transport/transport.h"

TAILQ_HEAD(operation_list, operation);
TAILQ_HEAD(batch_list, memlane_batch);

struct memlane_client {
	struct transport transport;
	const struct memlane_config *config;
	const struct cluster *home;
	enum memlane_mode modes[CLUSTER_LIMIT];
	uint64_t hash_seed;
	uint32_t replica_choice;
	uint64_t borrowed_until_ms; // the latest of any server's

	struct operation_list live; // all that have begun and not ended
	struct operation_list runnable;
	struct operation_list sleeping; // the first to wake first
	struct keyset last_writes; // for each key, the latest write that is still under way
	size_t write_count;

	struct batch_list running; // the earliest deadline first
	struct batch_list noticed; // those that may have a callback due
	bool in_turn;
	// For the blocking calls. They take turns, as one call's result may be the next one's
	// input.
	struct memlane_batch *calls[2];

	struct local_cache local;
};

// Receives, for at most `wait_ms` if nothing is due, and then does one pass of work.
void client_turn(struct memlane_client *client, uint64_t wait_ms);
// Begins a blocking call that has `timeout_ms` in all.
void client_first_turn(struct memlane_client *client, uint64_t timeout_ms);

static inline enum memlane_mode client_mode(const struct memlane_client *client,
					    const struct cluster *cluster) {
	return cluster != NULL ? client->modes[cluster->index] : MEMLANE_SERVING;
}
