// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Ketama consistent hashing. Each server has points on a ring of 32-bit positions, and a key
// belongs to the first point at or after its own position. Keys land exactly where libmemcached's
// weighted mode and twemproxy's md5 hash put them, so those can share servers with this library.

#pragma once

#include "common/net/host_port.h"

struct ring_member {
	struct host_port name; // spelled as in the cluster file, since the spelling is hashed
	uint32_t weight;
	const struct endpoint *endpoint;
};

struct ring_point {
	uint32_t position;
	uint32_t member;
};

struct ring {
	size_t member_count;
	struct ring_member *members;
	size_t point_count;
	struct ring_point *points; // by position
};

// Computes the points from the members. False if memory is short.
bool ring_build(struct ring *ring);
void ring_free(struct ring *ring);

uint32_t ring_position(struct span key);
const struct ring_member *ring_find(const struct ring *ring, uint32_t position);
