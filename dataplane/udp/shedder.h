// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Load shedding on a receive ring that carries clients' TCP as well as their gets.
//
// If gets arrive faster than the lcore can answer them, the ring fills, and the NIC drops whatever
// comes next, including the TCP segments of sets and deletes. Dropping a get takes far less time
// than answering it. So when the lcore is behind, it reads bursts from the ring, passes their TCP
// on, and drops their gets, until it has caught up.
//
// Some drivers can tell how full a ring is, and "behind" then means more than half full. With the
// others the only way to learn the ring's depth is to empty it. So the lcore answers a number of
// full bursts in a row, its *allowance*, and then sheds until the ring is empty. If it found the
// ring deep, the next allowance is smaller; if shallow, larger.
//
// The ring still overflows if gets arrive faster than the lcore can drop them, or if half a ring's
// length arrives while the lcore answers one burst from each of its queues.

#pragma once

#include <stdbool.h>
#include <stdint.h>

enum ring_fill {
	RING_FILL_UNKNOWN, // the driver cannot tell
	RING_UNDER_HALF,
	RING_OVER_HALF,
};

// One for each ring. Writer: the ring's lcore.
struct shedder {
	uint32_t ring_bursts; // how many full bursts the ring holds
	uint32_t shed_bursts; // dropped since one was last answered
	uint32_t answered_bursts; // full ones answered since the last shedding or short burst
	uint32_t allowance_bursts; // from 0 to ring_bursts
};

static inline struct shedder shedder_for(uint32_t ring_bursts) {
	return (struct shedder){.ring_bursts = ring_bursts, .allowance_bursts = ring_bursts};
}

// Call it for each full burst. If it returns true, drop the burst's gets, and poll the same ring
// again before any other work. It returns false at least once for each ring's length that was
// dropped, so that even a flood too fast to drop gets some answers and cannot hold the lcore.
bool shedder_drops_full_burst(struct shedder *shedder, enum ring_fill fill);

// Call it for a poll that gave less than a full burst, and so emptied the ring. Answer its gets.
void shedder_note_short_burst(struct shedder *shedder, bool has_frames);

// Call it as idle time passes. A flood leaves the allowance small, and short bursts raise it again.
// But a client that sends only large batches causes none, and would be shed long after the flood.
void shedder_raise_allowance(struct shedder *shedder, uint64_t bursts);
