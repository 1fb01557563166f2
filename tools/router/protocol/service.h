// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What one worker's sessions share.

#pragma once

#include "common/base/options.h"
#include "common/base/span.h"
#include "common/store/counters.h"

#include <memlane.h>

typedef void stat_emitter(void *context, struct span name, struct span value);

// Writer: the worker.
struct router_service {
	// These do not change.
	uint64_t protocol; // as -B gives it: auto, ascii or binary
	bool flush_disabled;
	size_t value_limit_bytes;
	const struct option_list *lease_prefixes;
	struct counters *counters;
	struct security *security; // NULL without -Z, -Y and -S
	// Emits the rows of `stats GROUP`. False, with none emitted, if there is no such group.
	bool (*print_stats)(struct router_service *service, struct span group, stat_emitter *emit,
			    void *context);
	void (*reset_stats)(struct router_service *service);

	// A reload replaces the client while `busy_sessions` is 0, and adds 1 to `client_number`.
	// No session keeps a batch but those that are counted there, and none of those waits for
	// its connection: memlane_client_process() alone brings the count down.
	struct memlane_client *client;
	uint64_t client_number;
	size_t busy_sessions;
	size_t passed_gets; // of all those sessions
};
