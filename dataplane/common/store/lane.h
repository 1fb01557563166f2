// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A lane is one reading thread's area: its counters, samples of the requests that it serves, and
// the hand-offs, which are requests that it passes to the control plane. An lcore's lane is in the
// store. Each ring has one producer and one consumer, and so needs no lock.

#pragma once

#include "common/base/peer.h"
#include "common/base/span.h"
#include "common/store/access_log.h"
#include "common/store/counters.h"
#include "common/store/status.h"

#include <netinet/in.h>
#include <stdalign.h>
#include <stddef.h>

#define HANDOFF_RING_BYTES 16384
#define HANDOFF_LIMIT_BYTES 10240 // more than a datagram has at the greatest MTU
#define SAMPLE_RING_BYTES 8192

// Both positions only rise, and wrap at 32 bits. position_store() releases one once the bytes that
// it covers have been written or read, and position_load() on the other side acquires it.
struct ring_positions {
	alignas(CACHE_LINE_BYTES) _Atomic uint32_t produced; // writer: the lane's thread
	alignas(CACHE_LINE_BYTES) _Atomic uint32_t consumed; // writer: the control plane
};

enum key_outcome {
	KEY_HIT,
	KEY_MISS,
	KEY_FLUSHED, // this and the next are misses too
	KEY_EXPIRED,
	KEY_SET,
	KEY_DELETE,
};

// Each kind is sampled by itself, so that a flood of reads cannot hide a few deletes.
enum sample_kind {
	SAMPLE_READ,
	SAMPLE_SET,
	SAMPLE_DELETE,
	SAMPLE_KINDS,
};

static inline enum sample_kind sample_kind_of(enum key_outcome outcome) {
	if (outcome == KEY_DELETE)
		return SAMPLE_DELETE;
	return outcome == KEY_SET ? SAMPLE_SET : SAMPLE_READ;
}

// One request for one key. A ring holds only the part of `key` that is used.
struct key_sample {
	struct peer peer;
	uint32_t weight; // how many requests it stands for
	uint32_t value_bytes;
	uint8_t class_number; // of the value, or 0 if there is none
	uint8_t outcome; // an enum key_outcome
	uint8_t key_bytes;
	char key[KEY_LIMIT_BYTES];
};

#define SAMPLE_HEADER_BYTES offsetof(struct key_sample, key)

static inline struct span sample_key(const struct key_sample *sample) {
	return (struct span){sample->key, sample->key_bytes};
}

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
	char samples[SAMPLE_RING_BYTES];
	struct ring_positions handoff_positions;
	char handoffs[HANDOFF_RING_BYTES];
	struct queue_status queues[LANE_QUEUE_LIMIT]; // of any lcore's queues, since queues move
	char spare[256]; // zero, for later releases
};

// A push fails if the ring is full or the datagram too long, a pop if the ring is empty.
bool lane_push_handoff(struct lane *lane, const struct handoff_route *route, struct span datagram);
bool lane_pop_handoff(struct lane *lane, struct handoff *handoff);
bool lane_has_handoff(const struct lane *lane);

bool lane_push_sample(struct lane *lane, const struct key_sample *sample);
bool lane_pop_sample(struct lane *lane, struct key_sample *sample);
// How much of the ring of samples is in use.
size_t lane_sample_bytes(const struct lane *lane);
