// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The cache and the settings that all sessions share.

#pragma once

#include "cache/cache.h"
#include "common/server/session_kind.h"

// A client sends this to promise that it repeats every delete that was not acknowledged.
#define REPLAYS_DELETES_REQUEST "mn replays-deletes"

struct security;
struct stats;

// It does not change while any session runs. Writer of the options: server_apply_settings(), at
// the start and at each reload.
struct service {
	struct cache *cache;
	struct stats *stats;
	struct security *security; // NULL without -Z, -Y and -S
	enum session_protocol protocol;
	bool flush_disabled;
	bool dumps_disabled; // nothing lists keys
	bool watch_disabled;
	bool udp_writes;
};
