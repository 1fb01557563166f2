// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "worker.h"

#include "common/base/random.h"
#include "udp/probe.h"

#include <sys/prctl.h>
#include <urcu/urcu-qsbr.h>

#include <rte_cycles.h>
#include <rte_ethdev.h>

// An idle lcore spins for this long, and then sleeps for a share of the time that it has been idle.
// So a steady trickle never waits for a wake-up, and a pause adds little to the next latency.
#define IDLE_SPIN_US 200
#define IDLE_SLEEP_DIVISOR 16
#define TIMER_SLACK_NS 1000
// A burst with fewer gets is mostly the kernel's, as in a large write, so shedding gains little.
#define FEWEST_GETS_TO_SHED (BURST_FRAMES / 4)
// Idleness this long allows a queue one more full burst. A flood has shorter pauses of its own.
#define CALM_US 10000
#define PROBE_INTERVAL_US 250000

static struct counters *counters_of(const struct lcore *lcore) {
	return lcore->responder.reader.counters;
}

// An mbuf that could not hold a reply is shown as an empty frame, and counts as malformed.
static struct frame frame_of(struct rte_mbuf *mbuf) {
	bool usable = rte_pktmbuf_is_contiguous(mbuf) &&
		      (size_t)(mbuf->buf_len - mbuf->data_off) >= FRAME_ROOM_BYTES;
	struct frame frame = {rte_pktmbuf_mtod(mbuf, char *), usable ? mbuf->data_len : 0};
	prefetch(frame.data);
	return frame;
}

static void serve_burst(struct lcore *lcore, struct rte_mbuf **mbufs, uint16_t count) {
	struct frame frames[BURST_FRAMES];
	for (uint16_t i = 0; i < count; i++)
		frames[i] = frame_of(mbufs[i]);
	responder_serve(&lcore->responder, frames, count);

	uint16_t reply_count = 0;
	for (uint16_t i = 0; i < count; i++) {
		if (LIKELY(frames[i].length > 0)) {
			outbox_set_length(mbufs[i], frames[i].length);
			mbufs[reply_count++] = mbufs[i];
		} else {
			rte_pktmbuf_free(mbufs[i]);
		}
	}
	outbox_send(&lcore->outbox, mbufs, reply_count);
}

static void count_bursts(struct lcore *lcore, uint32_t count, uint64_t cycles,
			 uint64_t cycles_per_us) {
	lcore->busy_cycles += cycles;
	COUNT_MANY(counters_of(lcore), dataplane_bursts, count);
	COUNT_MANY(counters_of(lcore), dataplane_busy_us, lcore->busy_cycles / cycles_per_us);
	lcore->busy_cycles %= cycles_per_us;
}

// A sleeper goes offline, so that no grace period waits for it.
static void rest(const struct lcore *lcore, uint64_t idle_us) {
	if (lcore->idle_sleep_us == 0)
		return;
	uint64_t sleep_us = MIN(idle_us / IDLE_SLEEP_DIVISOR, lcore->idle_sleep_us);
	urcu_qsbr_thread_offline();
	nanosleep(&(struct timespec){.tv_nsec = (long)sleep_us * 1000}, NULL);
	urcu_qsbr_thread_online();
}

// Drivers take back sent mbufs only when asked to send, and receive nothing without free ones.
static void recover_mbufs(const struct port_queue *queue) {
	struct rte_mbuf *mbufs[BURST_FRAMES];
	if (rte_mempool_get_bulk(queue->pool, (void **)mbufs, BURST_FRAMES) == 0)
		rte_mempool_put_bulk(queue->pool, (void **)mbufs, BURST_FRAMES);
	else if (rte_eth_tx_done_cleanup(queue->device, queue->number, 0) < 0)
		rte_eth_tx_burst(queue->device, queue->number, mbufs, 0);
}

static enum ring_fill ring_fill_of(const struct port_queue *queue) {
	int state =
		rte_eth_rx_descriptor_status(queue->device, queue->number, queue->ring_frames / 2);
	if (state < 0)
		return RING_FILL_UNKNOWN;
	return state == RTE_ETH_RX_DESC_DONE ? RING_OVER_HALF : RING_UNDER_HALF;
}

static bool must_shed(struct duty *duty, uint16_t burst_frames, uint16_t gets) {
	if (burst_frames < BURST_FRAMES) {
		shedder_note_short_burst(&duty->shedder, burst_frames > 0);
		return false;
	}
	// TCP that the way to the kernel has no room for is safer where it is.
	return gets >= FEWEST_GETS_TO_SHED && exception_has_room(duty->border->exception) &&
	       shedder_drops_full_burst(&duty->shedder, ring_fill_of(&duty->queue));
}

// Returns how many requests there are to answer. Adds every frame that came to `received`.
static uint16_t receive(struct lcore *lcore, struct duty *duty, struct rte_mbuf **mbufs,
			uint32_t *received) {
	for (;;) {
		uint16_t frames = rte_eth_rx_burst(duty->queue.device, duty->queue.number, mbufs,
						   BURST_FRAMES);
		*received += frames;
		if (duty->border == NULL)
			return frames;
		uint16_t count = border_sift(duty->border, counters_of(lcore), mbufs, frames);
		if (duty->border->exception == NULL || !must_shed(duty, frames, count))
			return count;
		rte_pktmbuf_free_bulk(mbufs, count);
		COUNT_MANY(counters_of(lcore), udp_requests, count);
		COUNT_MANY(counters_of(lcore), udp_dropped_overload, count);
	}
}

// Returns how many frames came.
static uint32_t poll_queue(struct lcore *lcore, struct duty *duty) {
	struct rte_mbuf *mbufs[BURST_FRAMES];
	uint32_t received = 0;
	uint16_t count = receive(lcore, duty, mbufs, &received);
	if (count == 0)
		return received;
	struct responder *responder = &lcore->responder;
	// Pairs with the release in crew_set_services().
	responder->service = atomic_load_explicit(&duty->service, memory_order_acquire);
	responder->scratch =
		buffer_fixed(responder->scratch.data, responder->service->acl.reply_limit_bytes);
	responder->burst_is_verified = duty->border != NULL && border_has_verified(mbufs, count);
	lcore->outbox.queue = &duty->queue;
	lcore->outbox.border = duty->border;
	lcore->outbox.kernel_shares_queue = duty->pumps;
	serve_burst(lcore, mbufs, count);
	return received;
}

// Polls each queue once, and keeps the time. True if any had work.
static bool take_turn(struct lcore *lcore, uint64_t *now, uint64_t cycles_per_us) {
	bool worked = false;
	for (size_t i = 0; i < lcore->duty_count; i++) {
		struct duty *duty = &lcore->duties[i];
		struct queue_status *status = &lcore->responder.reader.lane->queues[i];
		uint64_t start = *now;
		bool pumped = duty->pumps && border_pump(duty->border, &duty->queue, start);
		uint32_t count = poll_queue(lcore, duty);
		*now = rte_rdtsc();
		counter_add(&status->polls, 1);
		if (count > 0) {
			uint32_t bursts = howmany(count, BURST_FRAMES);
			counter_add(&status->bursts, bursts);
			counter_add(&status->packets, count);
			count_bursts(lcore, bursts, *now - start, cycles_per_us);
		}
		if (count > 0 || pumped) {
			counter_add(&status->busy_cycles, *now - start);
			worked = true;
		}
	}
	return worked;
}

static void forget_floods(struct lcore *lcore, uint64_t from_us, uint64_t to_us) {
	for (size_t i = 0; i < lcore->duty_count; i++)
		shedder_raise_allowance(&lcore->duties[i].shedder,
					to_us / CALM_US - from_us / CALM_US);
}

static void probe_queues(struct lcore *lcore) {
	struct responder *responder = &lcore->responder;
	for (size_t i = 0; i < lcore->duty_count; i++) {
		struct duty *duty = &lcore->duties[i];
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(duty->queue.pool);
		// Pairs with the release in crew_set_services().
		responder->service = atomic_load_explicit(&duty->service, memory_order_acquire);
		if (mbuf != NULL &&
		    probe_get(responder, &lcore->probe_lane, rte_pktmbuf_mtod(mbuf, char *)))
			atomic_store_explicit(&responder->reader.lane->queues[i].answered_ms,
					      store_now_ms(responder->reader.store),
					      memory_order_relaxed);
		rte_pktmbuf_free(mbuf);
	}
}

static void poll_until_stopped(struct lcore *lcore) {
	uint64_t cycles_per_us = MAX(rte_get_tsc_hz() / US_PER_S, 1);
	uint64_t now = rte_rdtsc();
	uint64_t last_work = now;
	uint64_t next_probe = now;
	while (!atomic_load_explicit(&lcore->stopping, memory_order_relaxed)) {
		uint64_t start = now;
		if (take_turn(lcore, &now, cycles_per_us)) {
			last_work = now;
		} else if (now - last_work > IDLE_SPIN_US * cycles_per_us) {
			for (size_t i = 0; i < lcore->duty_count; i++)
				recover_mbufs(&lcore->duties[i].queue);
			rest(lcore, (now - last_work) / cycles_per_us);
			now = rte_rdtsc();
			forget_floods(lcore, start / cycles_per_us, now / cycles_per_us);
		}
		if (UNLIKELY(now >= next_probe)) {
			probe_queues(lcore);
			next_probe = now + PROBE_INTERVAL_US * cycles_per_us;
		}
		// Every value of the bursts has been copied (invariant 1).
		urcu_qsbr_quiescent_state();
		COUNT(counters_of(lcore), dataplane_turns);
	}
}

int lcore_run(void *argument) {
	struct lcore *lcore = argument;
	lcore->responder.send_long_reply = outbox_add_long_reply;
	lcore->responder.context = &lcore->outbox;
	lcore->outbox.counters = counters_of(lcore);
	lcore->outbox.fragment_id = (uint32_t)random_next(&lcore->responder.reader.random_state);
	prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
	urcu_qsbr_register_thread();
	poll_until_stopped(lcore);
	urcu_qsbr_unregister_thread();
	return 0;
}
