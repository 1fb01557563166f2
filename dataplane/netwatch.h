// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keeps each port's addresses and MTUs in step with the kernel's, and notices when a port is lost.

#pragma once

#include "common/topology/interface.h"
#include "netlink.h"
#include "ports.h"

// Writer: the main thread.
struct netwatch {
	struct harbor *harbor;
	struct mnl_socket *events;
	bool separate_tcp;
	uint32_t mtu_bytes; // of the ports that DPDK drives
	bool addresses_are_current;
	uint64_t routes_due_ns;
	bool removed[PORT_LIMIT];
	struct log_limit path_notes;
};

// Call it before the ports are opened, so that no change goes unseen.
int netwatch_open(struct netwatch *watch, struct harbor *harbor,
		  const struct polling_settings *settings, struct error *error);

// Updates the berths of the open ports, and returns 1 if their services have to be made again.
// -ENODEV: a port is lost. Only a new process has the privileges to open it again.
int netwatch_tick(struct netwatch *watch, const struct control_settings *settings,
		  struct error *error);
