// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The choices behind `memlane plan`.

#pragma once

#include "cli/nics.h"

struct plan_request {
	const char *root;
	const char *interface;
	struct option_list pci;
	struct option_list addresses;
	const char *tcp_address;
	uint64_t queue_count;
	uint64_t store_bytes;
};

struct advice {
	enum port_kind kind; // the first port's
	size_t port_count;
	struct nic ports[PORT_LIMIT];
	struct cpu_list cores;
	bool cores_are_isolated;
	unsigned spare_core_count; // physical cores that do not poll
	int store_node; // NODE_UNKNOWN to interleave
	uint64_t store_bytes;
};

int advice_form(struct advice *advice, const struct plan_request *request,
		const struct nic_list *nics, const struct host *host, struct error *error);

// The CPUs that the kernel keeps other work off.
cpu_set_t host_isolated_cpus(const struct host *host);
