// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A small control plane with no sockets, and an lcore with no DPDK, for the fuzz targets to drive.

#pragma once

#include "protocol/session.h"
#include "stats/stats.h"
#include "udp/responder.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// libFuzzer keeps the input that led to an abort.
#define EXPECT(condition)                                                                       \
	do {                                                                                    \
		if (!(condition)) {                                                             \
			fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
			abort();                                                                \
		}                                                                               \
	} while (0)

struct rig {
	struct cache_settings settings;
	struct service service;
	struct cache_worker *worker;
};

// How a client's bytes arrive, and what room the replies have.
struct delivery {
	size_t piece_bytes;
	size_t input_limit_bytes;
	size_t output_limit_bytes;
	struct session_turn turn;
	bool datagrams;
};

// Makes or adopts the smallest store, which is private if `path` is NULL. False if it is refused.
bool rig_open(struct rig *rig, const char *path);
// The same, but it may leave the checks and the rebuild to the ticks, as for a large store.
bool rig_open_for_rebuild(struct rig *rig, const char *path, bool rebuilds_later);
void rig_close(struct rig *rig);

// Plays a server's part for one connection, and checks that the session keeps to its contract.
void rig_converse(struct rig *rig, struct span input, const struct delivery *delivery);
// As rig_converse(), with all the input at once and no limits.
void rig_run(struct rig *rig, struct span input);

// Stores values of every shape, and guards of every kind, under the keys "k0" to "k<count - 1>".
void rig_fill(struct rig *rig, unsigned count);

void rig_tick(struct rig *rig);
void rig_expect_sound_store(const struct rig *rig);

// A copy on the heap with nothing after it, so that ASan sees a read past its end.
char *exact_copy(struct span bytes);

#define REPLY_LIMIT_BYTES (16 * KIBIBYTE)

struct rig_lcore {
	struct udp_service service; // 10.0.0.1 and fd00::1, port 11211
	struct responder responder;
};

void rig_lcore_init(struct rig_lcore *lcore, const struct store *store);

// The least memory that a frame of this length may have, on the heap.
char *rig_frame_memory(size_t length);

// A frame on the heap that brings `datagram` from an allowed client.
struct frame rig_lcore_frame(const struct rig_lcore *lcore, bool is_ipv6, struct span datagram);

// Serves a burst, checks every reply, and frees the frames. The thread is an online RCU reader.
void rig_lcore_serve(struct rig_lcore *lcore, struct frame *frames, size_t count);
