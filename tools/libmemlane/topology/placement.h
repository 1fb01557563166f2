// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Which of a list of servers a key belongs to. Each placement puts keys exactly where some other
// client does, so that the two can share servers. docs/placement.md names the clients.

#pragma once

#include "common/net/host_port.h"

#define WEIGHT_LIMIT 1000000

struct ring_member {
	struct host_port name; // spelled as in the cluster file, since the spelling is hashed
	union socket_address address;
	uint32_t weight;
	const struct endpoint *endpoint;
	// The name as the placement spells it in front of a point's number, or of a key.
	char label[HOST_LIMIT_BYTES + sizeof("[]:65535-")];
	size_t label_bytes;
};

struct ring_point {
	uint32_t position;
	uint32_t member;
};

// Servers that share keys. In most placements each has points on a ring of 32-bit positions, and a
// key belongs to the first point at or after its own position.
struct ring {
	const struct placement *placement;
	size_t member_count;
	struct ring_member *members;
	size_t point_count;
	struct ring_point *points; // by position
};

// A key, and its position under the placement that last asked, since hashing is slow.
struct hashed_key {
	struct span text;
	const struct placement *placement; // NULL until one has asked
	uint32_t position;
};

struct placement {
	const char *name;
	uint32_t weight_limit; // 1 if the client has no weights
	bool allows_repeats; // of a server in one list
	bool omits_default_port, brackets_ipv6; // in a member's label
	char label_end;
	const char *unhashed_prefix; // the client adds it to a key after choosing the server
	uint32_t (*position)(struct span key); // NULL if `find` hashes the key itself
	size_t (*count_points)(const struct ring *ring, const struct ring_member *member);
	void (*add_points)(struct ring *ring, uint32_t member, size_t count);
	size_t (*find)(const struct ring *ring, const struct hashed_key *key);
};

const struct placement *placement_ketama(void);
// A NULL name asks for ketama.
int placement_choose(const char *name, const struct placement **placement, struct error *error);

// False if memory is short.
bool ring_add_member(struct ring *ring, const struct ring_member *member);
// Computes the labels and the points from the members. False if memory is short.
bool ring_build(struct ring *ring);
void ring_free(struct ring *ring);

const struct ring_member *ring_find(const struct ring *ring, struct hashed_key *key);
