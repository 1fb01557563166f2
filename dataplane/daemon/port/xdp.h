// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The life of our XDP program. DPDK's driver loads and attaches it; these calls come before and
// after that.

#pragma once

#include "port/steering.h"
#include "udp/network.h"

// Removes a program of ours that a killed process left on the interface. Refuses any other.
int xdp_clear(const char *interface, struct error *error);

// Returns a descriptor of a file that holds the program.
int xdp_open_image(struct error *error);

// Tells the attached program what to steer, and ties it to the descriptor that it returns. From
// then on the kernel takes the program off when this process ends, however it ends.
int xdp_adopt(const char *interface, const struct network_list *addresses,
	      struct steering_ports ports, struct error *error);
