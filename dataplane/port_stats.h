// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Watches the links and the queues, and publishes what it sees in the store.

#pragma once

#include "workers.h"

// Writer: the main thread.
struct lookout {
	const struct crew *crew;
	struct harbor *harbor;
	bool carries_writes; // clients' TCP comes through an exception port
	uint64_t nic_drops[PORT_LIMIT][PORT_QUEUE_LIMIT];
	bool links_down[PORT_LIMIT];
	uint64_t start_cycles;
	uint64_t polls_seen[CPU_LIST_LIMIT][LANE_QUEUE_LIMIT];
};

// Call it for each store, before the lcores are launched on it.
void lookout_start(struct lookout *lookout, const struct store *store, const struct host *host);

// Says that no port is open now, and why. `mtu_bytes` is the interface's, if that matters.
void lookout_publish_closed(const struct layout *layout, const struct store *store,
			    enum port_state state, uint32_t mtu_bytes);

// Whether a data plane has had this layout's interface open on the store.
bool lookout_knows_interface(const struct layout *layout, const struct store *store);

void lookout_tick(struct lookout *lookout, const struct store *store, bool control_is_silent);
