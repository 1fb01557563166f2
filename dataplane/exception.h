// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The kernel's way to the wire of a port that DPDK owns: an interface with the NIC's MAC and the
// service's addresses. It outlives the process, and so do the sockets and routes that use it.

#pragma once

#include "common/topology/layout.h"
#include "port/port.h"

#include <net/if.h>

#define EXCEPTION_BURST 32

// Writer, once the lcores run: the lcore of the port's first queue, unless another is named.
struct exception {
	char name[IFNAMSIZ];
	int tap; // -1 if the frames pass through virtio-user
	struct port_queue queue; // virtio-user's; with a TAP, only the pool
	struct rte_ring *to_kernel; // writers: all the port's lcores
	struct port_status *status; // writer: the main thread, while no lcore runs

	// From the kernel, and waiting for room in the NIC.
	struct rte_mbuf *held[EXCEPTION_BURST];
	uint16_t held_count;
	uint64_t due_cycles;
};

int exception_open(struct exception *exception, const struct polling_settings *settings,
		   const struct layout *layout, size_t position, const struct port *port,
		   struct error *error);

// Any lcore may call these two. The second takes over the mbuf.
bool exception_has_room(const struct exception *exception);
void exception_divert(struct exception *exception, struct rte_mbuf *mbuf);

// These two return how many frames they moved. The second adds them to `held`.
uint16_t exception_feed_kernel(struct exception *exception);
uint16_t exception_drain_kernel(struct exception *exception);
