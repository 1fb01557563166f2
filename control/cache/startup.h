// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Deciding what store to start with: the one that is there, or a new one.

#pragma once

#include "cache/cache.h"
#include "common/store/verify.h"

struct startup {
	struct verification verification; // it found no damage; the caller frees it
	bool adopted;
	uint64_t began_ms; // on the steady clock
	uint64_t outage_began_ms; // on the steady clock; it wraps if that was before the boot
};

// A file that is refused is left as it was. If the store keeps another size, the settings follow
// it.
int startup_open_store(struct store *store, struct cache_settings *settings,
		       struct startup *startup, struct error *error);
