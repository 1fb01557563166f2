// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Leases for applications that know nothing of them. For keys with a chosen prefix, a connection's
// get takes the lease on a miss, and its next set or add of that key is the fill.

#pragma once

#include "libmemlane/keyset.h"
#include "router/protocol/service.h"

#include <sys/queue.h>

// The keys that one connection has missed and not yet stored.
struct misses {
	struct keyset keys;
	TAILQ_HEAD(, miss) by_age; // the oldest first
	// A recent miss was dropped for lack of space, so until then any set may be its fill.
	uint64_t incomplete_until_ms;
};

void misses_init(struct misses *misses);
// Gives back the leases that are still held.
void misses_free(struct misses *misses, const struct router_service *service);

// Turns a get, a set or an add that is about to be started into its form with a lease, if its key
// has one of the prefixes.
void leases_rewrite(struct misses *misses, const struct router_service *service,
		    struct memlane_request *request);

// Call it with every result of a batch that has ended, whether or not the client is to be told.
void leases_note_result(struct misses *misses, const struct memlane_result *result);

// A second get of a key in one batch does not wait for the fill, as the first does. True if it has
// missed and the first has then found the value. It must be asked again, or the client would take
// the key for absent and store it without a lease.
bool leases_miss_is_outdated(struct misses *misses, const struct memlane_result *result);

// The status that the client expects for a request of `verb`, whatever it was rewritten to.
enum memlane_status leases_status(enum memlane_verb verb, const struct memlane_result *result);
