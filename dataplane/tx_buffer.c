// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "tx_buffer.h"

#include <rte_ethdev.h>

// An lcore never waits for room: it frees what the queue will not take. Returns how many it took.
static uint16_t transmit(const struct outbox *outbox, struct rte_mbuf **mbufs, uint16_t count) {
	if (outbox->border != NULL)
		border_dress(outbox->border, mbufs, count);
	// On a full link, room appears while replies are being made, and they would take it all.
	if (outbox->kernel_shares_queue)
		border_send_held(outbox->border, outbox->queue);
	uint16_t sent = 0;
	for (uint16_t taken = 1; sent < count && taken > 0; sent += taken)
		taken = rte_eth_tx_burst(outbox->queue->device, outbox->queue->number, mbufs + sent,
					 count - sent);
	if (UNLIKELY(sent < count))
		rte_pktmbuf_free_bulk(mbufs + sent, count - sent);
	return sent;
}

static void count_replies(const struct outbox *outbox, uint16_t whole, uint16_t offered) {
	COUNT_MANY(outbox->counters, udp_answered_dataplane, whole);
	COUNT_MANY(outbox->counters, udp_dropped_transmit, offered - whole);
}

static void send_long_replies(struct outbox *outbox) {
	uint16_t sent = transmit(outbox, outbox->frames, outbox->frame_count);
	uint16_t whole = outbox->reply_count;
	while (whole > 0 && outbox->reply_ends[whole - 1] > sent)
		whole--;
	count_replies(outbox, whole, outbox->reply_count);
	outbox->frame_count = outbox->reply_count = 0;
}

void outbox_add_long_reply(void *context, const struct long_reply *reply) {
	struct outbox *outbox = context;
	struct rte_mbuf **mbufs = outbox->frames + outbox->frame_count;
	size_t count = long_reply_frame_count(reply);
	if (count > REPLY_LIMIT_FRAMES ||
	    rte_pktmbuf_alloc_bulk(outbox->queue->pool, mbufs, (unsigned)count) < 0) {
		COUNT(outbox->counters, udp_dropped_no_buffer);
		return;
	}
	for (size_t i = 0; i < count; i++)
		outbox->rooms[i].data = rte_pktmbuf_mtod(mbufs[i], char *);
	long_reply_write(reply, &outbox->fragment_id, outbox->rooms);
	for (size_t i = 0; i < count; i++)
		outbox_set_length(mbufs[i], outbox->rooms[i].length);
	if (UNLIKELY(count > datagram_count(reply->text.length)))
		COUNT(outbox->counters, udp_replies_fragmented);
	outbox->frame_count += (uint16_t)count;
	outbox->reply_ends[outbox->reply_count++] = outbox->frame_count;
	if (outbox->frame_count >= BURST_FRAMES)
		send_long_replies(outbox);
}

void outbox_send(struct outbox *outbox, struct rte_mbuf **replies, uint16_t count) {
	if (outbox->reply_count > 0)
		send_long_replies(outbox);
	count_replies(outbox, transmit(outbox, replies, count), count);
}
