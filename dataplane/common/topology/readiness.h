// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Whether a host is ready for PCI ports. A refusal names the fault, and after CURE the shell
// command that mends it.

#pragma once

#include "common/topology/layout.h"

#define CURE "; run: "
#define HUGE_PAGE_BYTES (2 * MEBIBYTE)

bool host_has_iommu_for(const struct host *host, const char *pci_name);

// The device is present, and bound to a driver that lets DPDK in.
int readiness_check_driver(const struct host *host, const struct layout_port *port,
			   struct error *error);

// The huge pages that the ports of a node need for their buffers and rings.
uint64_t readiness_buffer_bytes(const struct layout *layout,
				const struct polling_settings *settings, int node);

// DPDK takes huge pages of either size, but the store only those of its file system.
struct huge_page_need {
	uint64_t buffer_bytes;
	uint64_t store_bytes;
	bool store_has_gibibyte_pages;
};

int readiness_check_huge_pages(const struct host *host, int node, struct huge_page_need need,
			       struct error *error);
