// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What lies between the responder and a wire with no XDP program in front: the VLAN tag, the NIC's
// checksum flags, and the kernel's share of the traffic.

#pragma once

#include "common/store/counters.h"
#include "exception.h"

// One for each port. It does not change once the lcores run.
struct border {
	struct exception *exception; // NULL if the port has none
	uint16_t vlan; // 0 for untagged
	uint16_t first_udp_port;
	uint16_t last_udp_port;
	bool finishes_checksums;
};

// Leaves the requests at the front of `mbufs`, untagged, and returns their number. All else goes to
// the kernel, or is counted as dropped.
uint16_t border_sift(const struct border *border, struct counters *counters,
		     struct rte_mbuf **mbufs, uint16_t count);

// Whether the NIC has found every checksum of these requests right.
bool border_has_verified(struct rte_mbuf *const *mbufs, uint16_t count);

// Readies the responder's replies for the NIC.
void border_dress(const struct border *border, struct rte_mbuf **mbufs, uint16_t count);

// Offers the port's first queue the kernel's frames that it has had no room for.
void border_send_held(const struct border *border, const struct port_queue *queue);

// Moves a burst each way between the kernel and the port's first queue. True if there was any.
bool border_pump(const struct border *border, const struct port_queue *queue, uint64_t now_cycles);
