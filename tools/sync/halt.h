// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How any thread brings the daemon to a stop.

#pragma once

#include "common/base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// Zero it to start.
struct halt {
	_Atomic bool requested;
	_Atomic int status; // of the first failure, whose thread then writes `error`
	struct error error; // read once all threads are joined
};

// `status` is 0 for a clean stop, which needs no `error`.
void halt_request(struct halt *halt, int status, const struct error *error);

// False if the daemon is stopping, which cuts the sleep short.
bool halt_sleep(const struct halt *halt, uint64_t duration_ms);
