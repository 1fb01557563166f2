// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Starts DPDK from a list of CPUs, so that nobody has to write its arguments.

#pragma once

#include "base/error.h"

#include <stddef.h>

#define CPU_LIST_LIMIT 64

struct cpu_list {
	size_t count;
	unsigned cpus[CPU_LIST_LIMIT];
};

struct eal_plan {
	// Lcore n + 1 is pinned to the CPU at position n. Lcore 0, the calling thread, keeps off
	// these CPUs if it has any others.
	struct cpu_list workers;
	// If there are any, they replace the defaults: ordinary pages and no PCI devices.
	char **arguments;
	size_t argument_count;
};

// Reads a list such as "2,4-7".
int cpu_list_parse(struct cpu_list *list, const char *text, struct error *error);

int eal_start(const struct eal_plan *plan, struct error *error);

static inline unsigned eal_worker_lcore(size_t position) {
	return (unsigned)position + 1;
}
