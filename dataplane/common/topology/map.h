// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Which CPU polls which queue.

#pragma once

#include "common/config/config.h"
#include "common/config/dataplane_settings.h"
#include "common/store/status.h"
#include "common/topology/cpus.h"
#include "common/topology/host.h"

#define PORT_LIMIT STATUS_PORT_LIMIT
#define PORT_QUEUE_LIMIT 64

struct port_map {
	int node;
	uint16_t queue_count;
	unsigned cpus[PORT_QUEUE_LIMIT];
};

struct queue_map {
	size_t port_count;
	struct port_map ports[PORT_LIMIT];
	struct cpu_list lcores; // each polling CPU, once
};

// Gives every queue exactly one CPU, or says why not. The caller has set the ports and their nodes.
int queue_map_place(struct queue_map *map, const struct polling_settings *settings,
		    const struct config *config, const struct host *host, struct error *error);

// Gives a placed port another number of queues. New ones go to its CPUs in turn.
int queue_map_resize(struct queue_map *map, size_t position, unsigned queue_count,
		     const struct host *host, struct error *error);

// Logs what will work, but slowly.
void queue_map_warn(const struct queue_map *map, const struct host *host);
