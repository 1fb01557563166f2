// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/lane.h"

#include <stddef.h>

#define HANDOFF_HEADER_BYTES offsetof(struct handoff, datagram)

static uint32_t position_load(const _Atomic uint32_t *position) {
	return atomic_load_explicit(position, memory_order_acquire);
}

static void position_store(_Atomic uint32_t *position, uint32_t value) {
	atomic_store_explicit(position, value, memory_order_release);
}

static uint32_t ring_write(struct lane *lane, uint32_t position, const void *source, size_t count) {
	size_t start = position % HANDOFF_RING_BYTES;
	size_t before_wrap = MIN(count, HANDOFF_RING_BYTES - start);
	memcpy(lane->handoffs + start, source, before_wrap);
	memcpy(lane->handoffs, (const char *)source + before_wrap, count - before_wrap);
	return position + (uint32_t)count;
}

static uint32_t ring_read(const struct lane *lane, uint32_t position, void *target, size_t count) {
	size_t start = position % HANDOFF_RING_BYTES;
	size_t before_wrap = MIN(count, HANDOFF_RING_BYTES - start);
	memcpy(target, lane->handoffs + start, before_wrap);
	memcpy((char *)target + before_wrap, lane->handoffs, count - before_wrap);
	return position + (uint32_t)count;
}

bool lane_push_handoff(struct lane *lane, const struct handoff_route *route, struct span datagram) {
	struct ring_positions *positions = &lane->handoff_positions;
	uint32_t produced = position_load(&positions->produced);
	uint64_t used = produced - position_load(&positions->consumed);
	if (datagram.length > HANDOFF_LIMIT_BYTES ||
	    used + HANDOFF_HEADER_BYTES + datagram.length > HANDOFF_RING_BYTES)
		return false;
	uint32_t length = (uint32_t)datagram.length;
	produced = ring_write(lane, produced, route, sizeof(*route));
	produced = ring_write(lane, produced, &length, sizeof(length));
	position_store(&positions->produced, ring_write(lane, produced, datagram.data, length));
	return true;
}

bool lane_has_handoff(const struct lane *lane) {
	const struct ring_positions *positions = &lane->handoff_positions;
	return position_load(&positions->produced) != position_load(&positions->consumed);
}

bool lane_pop_handoff(struct lane *lane, struct handoff *handoff) {
	struct ring_positions *positions = &lane->handoff_positions;
	uint32_t produced = position_load(&positions->produced);
	uint32_t consumed = position_load(&positions->consumed);
	uint32_t used = produced - consumed;
	if (used == 0)
		return false;
	consumed = ring_read(lane, consumed, handoff, HANDOFF_HEADER_BYTES);
	// Only damage makes a record that does not fit. Dropping all that the ring holds mends it.
	bool whole = used <= HANDOFF_RING_BYTES && handoff->length <= HANDOFF_LIMIT_BYTES &&
		     HANDOFF_HEADER_BYTES + handoff->length <= used;
	position_store(&positions->consumed,
		       whole ? ring_read(lane, consumed, handoff->datagram, handoff->length)
			     : produced);
	return whole;
}

bool lane_push_sample(struct lane *lane, struct span key, uint32_t weight) {
	struct ring_positions *positions = &lane->sample_positions;
	uint32_t produced = position_load(&positions->produced);
	if (produced - position_load(&positions->consumed) >= SAMPLE_RING_SLOTS)
		return false;
	struct key_sample *sample = &lane->samples[produced % SAMPLE_RING_SLOTS];
	size_t key_bytes = MIN(key.length, KEY_LIMIT_BYTES);
	sample->weight = weight;
	sample->key_bytes = (uint8_t)key_bytes;
	memcpy(sample->key, key.data, key_bytes);
	position_store(&positions->produced, produced + 1);
	return true;
}

bool lane_pop_sample(struct lane *lane, struct key_sample *sample) {
	struct ring_positions *positions = &lane->sample_positions;
	uint32_t produced = position_load(&positions->produced);
	uint32_t consumed = position_load(&positions->consumed);
	if (produced == consumed)
		return false;
	*sample = lane->samples[consumed % SAMPLE_RING_SLOTS];
	bool whole =
		produced - consumed <= SAMPLE_RING_SLOTS && sample->key_bytes <= KEY_LIMIT_BYTES;
	position_store(&positions->consumed, whole ? consumed + 1 : produced);
	return whole;
}
