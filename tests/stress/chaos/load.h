// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The checked load: what its writers and readers share.

#pragma once

#include "common/net/remote.h"
#include "stress/chaos/oracle.h"

#define WRITER_COUNT 2

#define TALLIES(X)      \
	X(sets)         \
	X(sets_refused) \
	X(deletes)      \
	X(unanswered)   \
	X(tcp_hits)     \
	X(udp_hits)     \
	X(udp_late)     \
	X(chained_hits) \
	X(kept_hits)    \
	X(misses)       \
	X(leases)

struct load {
	const char *server;
	uint64_t seed;
	struct oracle oracle;
	_Atomic uint32_t keys_in_use; // writer: the main thread
	atomic_bool stopping;
#define TALLY_FIELD(name) _Atomic uint64_t name;
	TALLIES(TALLY_FIELD)
};

struct actor {
	struct load *load;
	unsigned number; // the writers come first
	uint64_t random_state;
	uint32_t fresh_key; // a writer has written all of its kept keys below this
	struct remote remote;
	struct buffer request;
};

// Reports a wrong answer and ends the process.
PRINTF_LIKE(1) _Noreturn void load_fail(const char *format, ...);
void load_require(const struct load *load, enum verdict verdict, struct reading reading,
		  const char *path);

uint32_t actor_pick_key(struct actor *actor);

// Waits for the control plane, if the actor has no connection. False once the load is stopping.
bool actor_connect(struct actor *actor);
// Ends a connection after a failure, which is an error unless the server closed it.
void actor_disconnect(struct actor *actor, int status, const struct error *error);

// Each runs until the load is stopping.
void *write_over_tcp(void *argument);
void *read_over_tcp(void *argument);
void *read_over_udp(void *argument);

// Reads every key once.
void read_everything(struct actor *actor);
