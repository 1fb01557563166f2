// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One retrieval, from the request to the check of its reply, on either transport.

#pragma once

#include "stress/chaos/load.h"

#define QUERY_KEY_LIMIT 8

struct query {
	unsigned key_count; // 0 once it has been checked
	struct reading readings[QUERY_KEY_LIMIT];
};

// These append the request to the actor's.
void query_begin_random(struct query *query, struct actor *actor);
void query_begin_range(struct query *query, struct actor *actor, uint32_t first_key);

// Ends the process unless the whole reply is one that the oracle allows.
void query_check(struct query *query, struct load *load, struct span reply,
		 enum remote_transport transport);
