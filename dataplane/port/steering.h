// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The maps and limits that the XDP program, steer.bpf.c, shares with xdp.c.

#pragma once

#include <linux/types.h>

#define STEERING_ADDRESS_LIMIT 256
#define STEERING_QUEUE_LIMIT 64
// Longer frames would not fit in an mbuf, and go to the kernel.
#define STEERING_FRAME_LIMIT_BYTES 2048

// The key of the `addresses` map. IPv4 is mapped into IPv6.
struct steering_address {
	__u32 words[4];
};

// The value of the `addresses` map: the UDP ports to take at that address, in host order.
struct steering_ports {
	__u16 first;
	__u16 last;
};
