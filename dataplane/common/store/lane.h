// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A lane is one reading thread's area: its counters, samples of the keys that it looks up, and the
// hand-offs, which are requests that it passes to the control plane. An lcore's lane is in the
// store. Each ring has one producer and one consumer, and so needs no lock.

#pragma once

#include "common/base/span.h"
#include "common/store/access_log.h"
#include "common/store/counters.h"
#include "common/store/status.h"

#include <netinet/in.h>
#include <stdalign.h>

#define HANDOFF_RING_BYTES 16384
#define HANDOFF_LIMIT_BYTES 10240 // more than a datagram has at the greatest MTU
#define SAMPLE_RING_SLOTS 32

// Both positions only rise, and wrap at 32 bits. position_store() releases one once the bytes that
// it covers have been written or read, and position_load() on the other side acquires it.
struct ring_positions {
	alignas(CACHE_LINE_BYTES) _Atomic uint32_t produced; // writer: the lane's thread
	alignas(CACHE_LINE_BYTES) _Atomic uint32_t consumed; // writer: the control plane
};

struct key_sample {
	uint32_t weight; // how many gets it stands for
	uint8_t key_bytes;
	char key[KEY_LIMIT_BYTES];
};

// Where a datagram came from and went to. IPv4 addresses are mapped into IPv6, and ports are in
// network order.
struct handoff_route {
	struct in6_addr client_address;
	struct in6_addr service_address;
	uint16_t client_port;
	uint16_t service_port;
};

struct handoff {
	struct handoff_route route;
	uint32_t length;
	char datagram[HANDOFF_LIMIT_BYTES]; // with its datagram header
};

struct lane {
	struct counters counters;
	struct access_log accesses;
	struct ring_positions sample_positions;
	struct key_sample samples[SAMPLE_RING_SLOTS];
	struct ring_positions handoff_positions;
	char handoffs[HANDOFF_RING_BYTES];
	struct queue_status queues[LANE_QUEUE_LIMIT]; // of any lcore's queues, since queues move
	char spare[256]; // zero, for later releases
};

// A push fails if the ring is full or the datagram too long, a pop if the ring is empty.
bool lane_push_handoff(struct lane *lane, const struct handoff_route *route, struct span datagram);
bool lane_pop_handoff(struct lane *lane, struct handoff *handoff);
bool lane_has_handoff(const struct lane *lane);

bool lane_push_sample(struct lane *lane, struct span key, uint32_t weight);
bool lane_pop_sample(struct lane *lane, struct key_sample *sample);
