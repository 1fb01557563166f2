// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Clients of a cache in front of a slow backing store, whose rows each hold a version number.

#pragma once

#include "bench/settings.h"

#include <stdatomic.h>

#define HERD_KEY_LIMIT 1024

#define LEASE_CHOICES "meta|mcrouter"
enum herd_protocol {
	HERD_META,
	HERD_MCROUTER,
	HERD_NO_LEASES
};

// The invalidator alone writes a row, and all its accesses are sequentially consistent.
struct herd_row {
	char key[KEY_LIMIT_BYTES + 1];
	_Atomic uint64_t version;
	_Atomic uint64_t invalidated; // the last version whose delete the cache has acknowledged
};

// Any client adds to these.
struct herd_tally {
	_Atomic uint64_t reads, backing_reads, waits, stale_sets, stale_reads, wrong;
};

struct herd {
	const struct bench_settings *settings;
	enum herd_protocol protocol;
	_Atomic bool stopping; // set by the invalidator, or by a client that fails
	struct herd_tally tally;
	struct herd_row rows[HERD_KEY_LIMIT];
};

struct herd_client {
	struct herd *herd;
	struct remote remote;
	uint64_t random;
	struct error error;
	int status;
};

// A thread's function, given its client. It reads keys look-aside until the herd stops.
void *herd_client_run(void *argument);

// Commits a new version of a row, and then deletes its key.
int herd_invalidate(struct herd_row *row, struct remote *remote, struct error *error);
