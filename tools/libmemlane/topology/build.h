// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The steps that turn a file into a topology. Each leaves the config fit to be freed.

#pragma once

#include "libmemlane/topology/topology.h"

#include <errno.h>

#define out_of_memory(error) error_set((error), -ENOMEM, "out of memory")

// Reads the file's sections into clusters and pools.
int sections_read(struct memlane_config *config, struct error *error);

// These add to the config's lists. The cluster is one that is already there, if it has the name.
int cluster_declare(struct memlane_config *config, const char *name, unsigned line,
		    struct cluster **cluster, struct error *error);
int pool_declare(struct memlane_config *config, const char *name, struct pool **pool,
		 struct error *error);

// Each takes words with spaces or commas between them. The prefixes' text must last.
int pool_add_servers(struct memlane_config *config, struct pool *pool, size_t replica,
		     const char *words, struct error *error);
int pool_add_prefixes(struct pool *pool, const char *words, struct error *error);

int pool_set_router(struct memlane_config *config, struct pool *pool, const char *text,
		    enum dialect_name type, struct error *error);

// Joins the pools to their clusters and the clusters to each other, and checks the whole.
int topology_link(struct memlane_config *config, struct error *error);
