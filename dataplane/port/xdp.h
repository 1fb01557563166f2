// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The life of our XDP program. DPDK's driver loads and attaches it; these calls come before and
// after that.

#pragma once

#include "common/net/network.h"
#include "port/steering.h"

struct xdp_plan {
	const char *interface;
	const struct network_list *addresses;
	struct steering_ports ports;
	// From xdp_set_aside(), for the first queues. The attached program has the others' sockets.
	int socket_maps[STEERING_QUEUE_LIMIT];
	uint32_t socket_map_count;
};

// What a process keeps of its attached program. From Linux 5.19 on, using these needs no privilege.
struct xdp_hold {
	int link; // negative if there is no program
	int address_map;
	struct steering_ports ports;
};

// Removes a program of ours that a killed process left on the interface. Refuses any other.
int xdp_clear(const char *interface, struct error *error);

// Whether the interface has a program, ours or another's.
bool xdp_is_present(const char *interface);

// Returns a descriptor of a file that holds the program.
int xdp_open_image(struct error *error);

// Each device insists on attaching a copy of its own. This keeps the attached copy's one socket,
// and detaches it to make way for the next.
int xdp_set_aside(struct xdp_plan *plan, struct error *error);

// Tells the attached program what to steer, and ties it to the hold's link. From
// then on the kernel takes the program off when this process ends, however it ends.
int xdp_adopt(const struct xdp_plan *plan, struct xdp_hold *hold, struct error *error);

// Changes the addresses that the program steers from one list to the other.
int xdp_steer(const struct xdp_hold *hold, const struct network_list *before,
	      const struct network_list *after);

// Whether something has taken the program off its interface.
bool xdp_is_detached(const struct xdp_hold *hold);
