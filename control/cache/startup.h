// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Deciding what store to start with: the one that is there, or a new one.

#pragma once

#include "cache/cache.h"
#include "store/survey.h"

struct startup {
	struct survey survey; // it found no damage; the caller frees it
	bool adopted;
	uint64_t outage_ms;
};

// A file that is refused is left as it was.
int startup_open_store(struct store *store, const struct cache_settings *settings,
		       struct startup *startup, struct error *error);
