// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The feed: a load that runs inside a data plane's process, on its one lcore, between bursts. It
// takes orders from a socket. An order is a line of options for one run, and its answer is a report
// in JSON, or an object with only "error". feed_port.c carries the frames.

#pragma once

#include "bench/load/flow.h"

// How many requests wait in the ring after each refill, as they would for an lcore that is behind.
#define FEED_REQUESTS (4 * (size_t)LOAD_BURST)

// Connects to the SOCK_SEQPACKET socket at `path`.
int feed_connect(const char *path, struct error *error);

// Checks frames that the lcore has sent, LOAD_BURST at most.
void feed_take_replies(const struct span *frames, unsigned count);

// Counts the time that the lcore took over the last requests, in cycles of DPDK's TSC.
void feed_add_lcore_cycles(uint64_t cycles);

// Call this once all the replies to the last requests have been taken. It writes the next
// FEED_REQUESTS, or returns false if no run is under way, after a short wait for an order.
bool feed_write_requests(char *const *frames, size_t *lengths);
