// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The second pass over a cluster file. Sections may name each other in any order, so only when all
// are read can we attach server pools to clusters, build the rings, and check the whole.

#pragma once

#include "libmemlane/topology/topology.h"

// After a failure the config is still fit to be freed.
int topology_assemble(struct memlane_config *config, struct error *error);

// Puts the routes in the order that cluster_server_pool() needs.
void cluster_sort_routes(struct cluster *cluster);
