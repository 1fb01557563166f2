// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "udp/shedder.h"

#include "common/base/macros.h"

void shedder_raise_allowance(struct shedder *shedder, uint64_t bursts) {
	shedder->allowance_bursts +=
		(uint32_t)MIN(bursts, shedder->ring_bursts - shedder->allowance_bursts);
}

// The number of bursts that were shed shows how full the ring was. The allowance is adjusted so
// that it will be between a quarter and half full the next time. A ring that was nearly full may
// have overflowed by any amount, so then the allowance starts again from nothing.
static void stop_shedding(struct shedder *shedder) {
	if (shedder->shed_bursts > shedder->ring_bursts / 4 * 3)
		shedder->allowance_bursts = 0;
	else if (shedder->shed_bursts > shedder->ring_bursts / 2)
		shedder->allowance_bursts /= 2;
	else if (shedder->shed_bursts < shedder->ring_bursts / 4)
		shedder_raise_allowance(shedder, 1);
	shedder->shed_bursts = 0;
	shedder->answered_bursts = 0;
}

bool shedder_drops_full_burst(struct shedder *shedder, enum ring_fill fill) {
	bool is_behind = fill == RING_FILL_UNKNOWN
				 ? shedder->answered_bursts >= shedder->allowance_bursts
				 : fill == RING_OVER_HALF;
	if (is_behind && shedder->shed_bursts < shedder->ring_bursts) {
		shedder->shed_bursts++;
		return true;
	}
	if (shedder->shed_bursts > 0)
		stop_shedding(shedder);
	shedder->answered_bursts++;
	return false;
}

// An empty poll does not raise the allowance. A gap of a few microseconds in a flood has so many of
// them that the allowance would be back at its limit when the flood went on.
void shedder_note_short_burst(struct shedder *shedder, bool has_frames) {
	if (shedder->shed_bursts > 0)
		stop_shedding(shedder);
	else if (has_frames)
		shedder_raise_allowance(shedder, 1);
	shedder->answered_bursts = 0;
}
