// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Gives the open queues to other CPUs at a reload, while the workers serve. The number of queues
// stays, since a NIC must be stopped to change it. Only the main thread calls these.

#pragma once

#include "settings.h"
#include "workers.h"

int remap_claim_lanes(const struct port_map *map, const struct store *store, struct error *error);

// Works out the map that fresh settings give the open queues. It also refuses settings that would
// keep the next start from working.
int remap_plan(struct port_map *map, const struct workers *workers, const struct settings *fresh,
	       struct error *error);

// A failure leaves the queues where they were.
int remap_apply(struct workers *workers, const struct port_map *map, struct error *error);
