// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a host is made of. Nothing here changes it.

#pragma once

#include "common/base/error.h"

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>

#define NODE_UNKNOWN (-1)

struct host_cpu {
	bool present;
	int node;
	unsigned core; // hardware threads of one physical core share the number
};

struct host {
	const char *root; // in front of /sys and /proc
	unsigned cpu_limit; // one past the highest CPU
	int node_limit;
	uint64_t memory_bytes;
	struct host_cpu cpus[CPU_SETSIZE];
};

struct host_text {
	char text[1024];
};

// Reads the topology through hwloc, which HWLOC_SYNTHETIC or HWLOC_XMLFILE can give another. `root`
// is NULL, or a directory with a copy of another host's /sys and /proc.
int host_load(struct host *host, const char *root, struct error *error);

// The start of a file, without its last newline. Empty if it cannot be read.
PRINTF_LIKE(2) struct host_text host_read(const struct host *host, const char *format, ...);

// The last part of a symbolic link's target. Empty if there is no such link.
PRINTF_LIKE(2) struct host_text host_read_link(const struct host *host, const char *format, ...);

// The node of the device at this path under /sys.
int host_node_of(const struct host *host, const char *directory, const char *name);
int host_node_of_interface(const struct host *host, const char *name);

static inline bool nodes_differ(int left, int right) {
	return left != NODE_UNKNOWN && right != NODE_UNKNOWN && left != right;
}
