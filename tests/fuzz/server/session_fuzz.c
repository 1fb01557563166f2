// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A connection in any of the three protocols. The first byte sets how the rest
// arrives.

#include "cache/operations.h"
#include "common/proto/reply.h"
#include "fuzz/server/rig.h"

// A verification costs as much as many inputs.
#define VERIFY_INTERVAL 256

enum delivery_bits {
	DELIVERY_PIECES = 0x03,
	DELIVERY_SMALL_INPUT = 1 << 2,
	DELIVERY_SMALL_OUTPUT = 1 << 3,
	DELIVERY_SHORT_TURNS = 1 << 4,
	DELIVERY_DATAGRAMS = 1 << 5,
	DELIVERY_UDP_WRITES = 1 << 6,
	// Lets the store fill and evict, at the price of a finding that needs earlier inputs.
	DELIVERY_KEEP_VALUES = 1 << 7,
};

static struct delivery delivery_of(uint8_t bits) {
	static const size_t piece_bytes[] = {SIZE_MAX, 5, 23, 700};
	return (struct delivery){
		.piece_bytes = piece_bytes[bits & DELIVERY_PIECES],
		.input_limit_bytes = bits & DELIVERY_SMALL_INPUT ? 40 : SIZE_MAX,
		.output_limit_bytes =
			bits & DELIVERY_SMALL_OUTPUT ? REPLY_LINE_BYTES + 100 : 4 * MEBIBYTE,
		.turn = bits & DELIVERY_SHORT_TURNS ? (struct session_turn){1, 1}
						    : (struct session_turn){64 * KIBIBYTE, 20},
		.datagrams = bits & DELIVERY_DATAGRAMS,
	};
}

static void flush(struct rig *rig) {
	cache_worker_begin(rig->worker);
	cache_flush(rig->worker, cache_worker_reader(rig->worker)->now_s);
	cache_worker_end(rig->worker);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	static struct rig rig;
	static uint64_t inputs;
	if (size == 0)
		return 0;
	if (inputs++ == 0)
		EXPECT(rig_open(&rig, NULL));
	if (!(data[0] & DELIVERY_KEEP_VALUES))
		flush(&rig);
	rig.service.udp_writes = data[0] & DELIVERY_UDP_WRITES;
	struct delivery delivery = delivery_of(data[0]);
	rig_converse(&rig, (struct span){(const char *)data + 1, size - 1}, &delivery);
	rig_tick(&rig);
	if (inputs % VERIFY_INTERVAL == 1)
		rig_expect_sound_store(&rig);
	return 0;
}
