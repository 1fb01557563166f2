// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Whether a kernel interface can carry the service through AF_XDP.

#pragma once

#include "common/net/network.h"

#include <net/ethernet.h>

struct interface_state {
	unsigned index; // 0 if there is no such interface
	uint32_t mtu_bytes;
	unsigned queue_count; // of receive queues
	struct ether_addr mac;
};

struct interface_state interface_read(const char *name);

// Refuses, with the cure, an interface that is missing, down, bonded or not Ethernet, or whose
// receive queues do not number `queue_count`.
int interface_check(const char *name, unsigned queue_count, struct error *error);

// Asked ahead of DPDK, which would bury the cause under lines of its own.
int interface_check_rights(struct error *error);

// Whether it is up and has a carrier.
bool interface_is_running(const char *name);

// 0 if it is unknown.
uint32_t interface_speed_mbps(const char *name);

// Whether the driver pairs its receive and transmit queues into combined channels.
bool interface_has_combined_queues(const char *name);

// As interface_check(), and adds the interface's addresses, of which it must have one.
int interface_survey(const char *name, unsigned queue_count, struct network_list *addresses,
		     struct error *error);
