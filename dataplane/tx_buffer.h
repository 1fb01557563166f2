// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How an lcore's replies leave. Each call of a driver costs a doorbell or a system call, so the
// replies of several datagrams wait here and leave together.

#pragma once

#include "rxtx.h"
#include "udp/responder.h"

// Enough for the longest reply at an MTU of 576, where a datagram is three fragments.
#define REPLY_LIMIT_FRAMES (3 * howmany(UDP_REPLY_CEILING_BYTES, DATAGRAM_BODY_BYTES))

// It is empty between bursts.
struct outbox {
	const struct port_queue *queue;
	const struct border *border; // may be NULL
	bool kernel_shares_queue;
	struct counters *counters;
	uint32_t fragment_id; // the next; lcores start far apart
	uint16_t frame_count;
	uint16_t reply_count;
	uint16_t reply_ends[BURST_FRAMES]; // positions in `frames`
	struct rte_mbuf *frames[BURST_FRAMES + REPLY_LIMIT_FRAMES];
	struct frame rooms[REPLY_LIMIT_FRAMES]; // the memory of the reply that is being written
};

static inline void outbox_set_length(struct rte_mbuf *mbuf, size_t length) {
	mbuf->data_len = (uint16_t)length;
	mbuf->pkt_len = (uint32_t)length;
	mbuf->ol_flags = 0;
}

// A long_reply_sender, whose context is an outbox.
void outbox_add_long_reply(void *context, const struct long_reply *reply);

// Ends a burst: sends what waits, then these replies of one frame each, and counts them all.
void outbox_send(struct outbox *outbox, struct rte_mbuf **replies, uint16_t count);
