// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Starts DPDK's Environment Abstraction Layer from a list of CPUs and devices, so that nobody has
// to write its arguments.

#pragma once

#include "common/topology/cpus.h"

#define DEFAULT_QUEUE_MBUFS 8191

struct eal_conf {
	// Lcore n + 1 is pinned to the CPU at position n. Lcore 0, the calling thread, keeps off
	// these CPUs if it has any others.
	struct cpu_list workers;
	size_t mbuf_count; // to set ordinary pages aside for; 0 for the default of one queue
	// With a PCI device, memory comes from huge pages, on whichever node needs it.
	const char *const *pci_devices;
	size_t pci_count;
	// More arguments for EAL. Without a PCI device, giving any replaces our defaults, which are
	// ordinary pages and no PCI scan.
	char **arguments;
	size_t argument_count;
};

int eal_start(const struct eal_conf *conf, struct error *error);

static inline unsigned eal_worker_lcore(size_t position) {
	return (unsigned)position + 1;
}
