// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keeps a receive ring from overflowing, which would lose TCP along with gets. Dropping a get is
// far quicker than answering it, so a ring that is filling has its oldest gets dropped.

#pragma once

#include <stdbool.h>
#include <stdint.h>

enum ring_fill {
	RING_FILL_UNKNOWN, // the driver cannot tell
	RING_UNDER_HALF,
	RING_OVER_HALF,
};

// One for each ring. Writer of every field: the ring's lcore.
struct shedder {
	uint32_t ring_bursts; // the ring's length
	uint32_t shed_bursts; // in a row
	// A driver that cannot tell is asked by emptying the ring, once `answered_bursts` full ones
	// have been answered in a row. What that finds sets the next allowance.
	uint32_t answered_bursts;
	uint32_t allowance_bursts;
};

static inline struct shedder shedder_for(uint32_t ring_bursts) {
	return (struct shedder){.ring_bursts = ring_bursts, .allowance_bursts = ring_bursts};
}

// Whether to drop a full burst's gets. If so, poll the same ring again before any other work.
// However great the flood, one burst is answered for each ring's length that is dropped.
bool shedder_drops_full_burst(struct shedder *shedder, enum ring_fill fill);

// Call it for a poll that emptied the ring. Its frames, if any, are to be answered.
void shedder_note_short_burst(struct shedder *shedder, bool has_frames);

// Call it as idle time passes. Or else batches of gets that come whole, with nothing between them,
// would be shed for ever after a flood.
void shedder_raise_allowance(struct shedder *shedder, uint64_t bursts);
