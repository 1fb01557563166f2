// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/lane.h"

#define HANDOFF_HEADER_BYTES offsetof(struct handoff, datagram)

static uint32_t position_load(const _Atomic uint32_t *position) {
	return atomic_load_explicit(position, memory_order_acquire);
}

static void position_store(_Atomic uint32_t *position, uint32_t value) {
	atomic_store_explicit(position, value, memory_order_release);
}

// Records of any length, one behind the other.
struct ring {
	struct ring_positions *positions;
	char *bytes;
	size_t size_bytes; // a power of two
};

static struct ring handoff_ring(struct lane *lane) {
	return (struct ring){&lane->handoff_positions, lane->handoffs, HANDOFF_RING_BYTES};
}

static struct ring sample_ring(struct lane *lane) {
	return (struct ring){&lane->sample_positions, lane->samples, SAMPLE_RING_BYTES};
}

static size_t used_bytes(const struct ring_positions *positions) {
	return position_load(&positions->produced) - position_load(&positions->consumed);
}

static uint32_t ring_write(struct ring ring, uint32_t position, struct span source) {
	size_t start = position & (ring.size_bytes - 1);
	size_t before_wrap = MIN(source.length, ring.size_bytes - start);
	memcpy(ring.bytes + start, source.data, before_wrap);
	memcpy(ring.bytes, source.data + before_wrap, source.length - before_wrap);
	return position + (uint32_t)source.length;
}

static bool ring_push(struct ring ring, struct span header, struct span body) {
	if (used_bytes(ring.positions) + header.length + body.length > ring.size_bytes)
		return false;
	uint32_t position = ring_write(ring, position_load(&ring.positions->produced), header);
	position_store(&ring.positions->produced, ring_write(ring, position, body));
	return true;
}

// Copies the oldest bytes. False if the ring is empty.
static bool ring_peek(struct ring ring, void *target, size_t count) {
	if (used_bytes(ring.positions) == 0)
		return false;
	size_t start = position_load(&ring.positions->consumed) & (ring.size_bytes - 1);
	size_t before_wrap = MIN(count, ring.size_bytes - start);
	memcpy(target, ring.bytes + start, before_wrap);
	memcpy((char *)target + before_wrap, ring.bytes, count - before_wrap);
	return true;
}

// Takes a record whose header ring_peek() has shown. Only damage makes one that is not valid or
// does not fit. Dropping all that the ring holds mends it.
static bool ring_pop(struct ring ring, void *target, size_t count, bool is_valid) {
	size_t used = used_bytes(ring.positions);
	bool whole = is_valid && used <= ring.size_bytes && count <= used;
	if (whole)
		ring_peek(ring, target, count);
	position_store(&ring.positions->consumed,
		       position_load(&ring.positions->consumed) + (uint32_t)(whole ? count : used));
	return whole;
}

bool lane_push_handoff(struct lane *lane, const struct handoff_route *route, struct span datagram) {
	struct {
		struct handoff_route route;
		uint32_t length;
	} header = {*route, (uint32_t)datagram.length};
	_Static_assert(sizeof(header) == HANDOFF_HEADER_BYTES, "the front of struct handoff");
	return datagram.length <= HANDOFF_LIMIT_BYTES &&
	       ring_push(handoff_ring(lane), (struct span){(const char *)&header, sizeof(header)},
			 datagram);
}

bool lane_has_handoff(const struct lane *lane) {
	return used_bytes(&lane->handoff_positions) > 0;
}

bool lane_pop_handoff(struct lane *lane, struct handoff *handoff) {
	struct ring ring = handoff_ring(lane);
	return ring_peek(ring, handoff, HANDOFF_HEADER_BYTES) &&
	       ring_pop(ring, handoff, HANDOFF_HEADER_BYTES + handoff->length,
			handoff->length <= HANDOFF_LIMIT_BYTES);
}

bool lane_push_sample(struct lane *lane, const struct key_sample *sample) {
	struct span header = {(const char *)sample, SAMPLE_HEADER_BYTES};
	return ring_push(sample_ring(lane), header, sample_key(sample));
}

bool lane_pop_sample(struct lane *lane, struct key_sample *sample) {
	struct ring ring = sample_ring(lane);
	return ring_peek(ring, sample, SAMPLE_HEADER_BYTES) &&
	       ring_pop(ring, sample, SAMPLE_HEADER_BYTES + sample->key_bytes,
			sample->key_bytes <= KEY_LIMIT_BYTES && sample->outcome <= KEY_DELETE &&
				sample->class_number < CLASS_LIMIT &&
				sample->peer.transport <= PEER_UDP);
}

size_t lane_sample_bytes(const struct lane *lane) {
	return used_bytes(&lane->sample_positions);
}
