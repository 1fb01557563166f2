// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A grace period across two processes. liburcu waits only for readers of its own process, so the
// control plane publishes an epoch, and a thread in the data plane runs a grace period for it.

#pragma once

#include "common/store/store.h"

#include <urcu/urcu-qsbr.h>

// Whether the thread is an RCU reader that grace periods wait for. An item that it finds stays
// readable until it goes offline.
static inline bool thread_is_online(void) {
	return urcu_qsbr_read_ongoing() != 0;
}

// The data plane's half: waits up to `timeout_ms` for an epoch, waits for this process's urcu-qsbr
// readers, and reports the epoch done. It first maps as much of the file as the header asks for.
// Call it in a loop, from a thread that is no reader.
void grace_serve(struct store *store, uint32_t timeout_ms);

// The control plane's half. Once grace_await() has returned true, no lcore is still reading
// anything that was unlinked before grace_request(). One request is open at a time.
void grace_request(const struct store *store);
bool grace_await(const struct store *store, uint32_t timeout_ms);

// Asks the kernel whether a data plane holds the store now.
bool store_has_data_plane(const struct store *store);
