// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Asks the kernel about a network interface, and whether it can carry the service through AF_XDP.

#pragma once

#include "common/net/network.h"

#include <net/ethernet.h>

struct interface_state {
	unsigned index; // 0 if there is no such interface
	uint32_t mtu_bytes;
	unsigned queue_count; // of receive queues
	bool has_combined_queues; // the driver pairs receive and transmit queues into channels
	struct ether_addr mac;
};

struct interface_state interface_read(const char *name);

// Whether it is up and has a carrier.
bool interface_is_running(const char *name);

// 0 if it is unknown.
uint32_t interface_speed_mbps(const char *name);

// Refuses an interface that is missing, down, bonded or not Ethernet, or whose receive queues do
// not number `queue_count`. Unless `addresses` is NULL, also adds the interface's addresses to
// that list, and refuses an interface without one.
int interface_check(const char *name, unsigned queue_count, struct network_list *addresses,
		    struct error *error);

// Whether this process can open an AF_XDP socket. DPDK would find out too, but would bury the cause
// under log lines of its own.
int interface_check_af_xdp(struct error *error);
