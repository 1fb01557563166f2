// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// An lcore with no DPDK: requests go in as text, and come back as the text of their replies.

#pragma once

#include "udp/responder.h"

struct lcore {
	struct udp_service service; // 192.0.2.1/24 and 2001:db8::1/64, port 11211
	struct responder responder;
	struct frame frames[SERVED_FRAMES];
	size_t frame_count;
	struct buffer replies[SERVED_FRAMES]; // of the last burst, by the request's position
	uint64_t answer_count;
	char frame_memory[SERVED_FRAMES][FRAME_LIMIT_BYTES + FRAME_SLACK_BYTES];
};

struct lcore *lcore_create(const struct store *store, struct lane *lane, size_t reply_limit_bytes);
void lcore_destroy(struct lcore *lcore);

// An allowed client of one family or the other.
struct endpoint lcore_client(const struct lcore *lcore, bool is_ipv6);

// Adds a request to the next burst, with its position as its id. The caller may damage the frame.
struct frame *lcore_add(struct lcore *lcore, struct endpoint client, struct span body);

// Serves the burst, and checks the headers of every reply. The thread is an online RCU reader.
void lcore_serve(struct lcore *lcore);
