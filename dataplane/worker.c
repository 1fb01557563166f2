// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "worker.h"

#include "common/base/assertions.h"
#include "common/base/random.h"
#include "common/store/grace.h"
#include "udp/probe.h"

#include <sys/prctl.h>
#include <unistd.h>
#include <urcu/urcu-qsbr.h>

#include <rte_cycles.h>
#include <rte_lcore.h>

// An idle worker spins for this long, and then sleeps for a share of the time that it has been
// idle. So steady traffic never waits for a wake-up, and the first get after a pause waits for only
// a small part of that pause.
#define IDLE_SPIN_US 200
#define IDLE_SLEEP_DIVISOR 16
// The kernel's default slack of 50 us would be longer than the first sleeps.
#define TIMER_SLACK_NS 1000
// Each idle time of this length lets a queue answer one more full burst before it sheds load. It is
// longer than the gaps within a flood, so that only the flood's end raises the allowance much.
#define IDLE_US_PER_ALLOWED_BURST 10000
#define PROBE_INTERVAL_US 250000

static struct counters *counters_of(const struct worker *worker) {
	return worker->responder.reader.counters;
}

// A reply overwrites its request. So an mbuf that is too short for one is given to the responder as
// an empty frame, which it counts as malformed.
static struct frame frame_of(struct rte_mbuf *mbuf) {
	size_t room_bytes = (size_t)(mbuf->buf_len - mbuf->data_off);
	bool usable = rte_pktmbuf_is_contiguous(mbuf) && frame_fits(mbuf->data_len, room_bytes);
	struct frame frame = {rte_pktmbuf_mtod(mbuf, char *), usable ? mbuf->data_len : 0};
	// The shortest get already reaches into a second line.
	prefetch(frame.data);
	prefetch(frame.data + CACHE_LINE_BYTES);
	return frame;
}

// The responder may use the service and the layout until this worker's next quiescent state.
static void prepare_responder(struct worker *worker, const struct rxq *rxq) {
	DEBUG_ASSERT(thread_is_online());
	store_follow_layout(&worker->store);
	// Pairs with the release in workers_update_services().
	worker->responder.service = atomic_load_explicit(&rxq->service, memory_order_acquire);
}

static void serve_burst(struct worker *worker, const struct rxq *rxq, struct rte_mbuf **mbufs,
			uint16_t count) {
	struct responder *responder = &worker->responder;
	prepare_responder(worker, rxq);
	responder->burst_is_verified = rxq_checksums_are_good(rxq, mbufs, count);
	worker->tx_buffer.rxq = rxq;

	struct frame frames[SERVED_FRAMES];
	for (uint16_t i = 0; i < count; i++)
		frames[i] = frame_of(mbufs[i]);
	responder_serve(responder, frames, count);

	uint16_t reply_count = 0;
	for (uint16_t i = 0; i < count; i++) {
		if (LIKELY(frames[i].length > 0)) {
			mbuf_set_reply_length(mbufs[i], frames[i].length);
			mbufs[reply_count++] = mbufs[i];
		} else {
			rte_pktmbuf_free(mbufs[i]);
		}
	}
	tx_buffer_flush(&worker->tx_buffer, mbufs, reply_count);
}

static void count_bursts(struct worker *worker, struct queue_status *status, uint32_t frames,
			 uint64_t cycles, uint64_t cycles_per_us) {
	uint32_t bursts = howmany(frames, BURST_FRAMES);
	counter_add(&status->bursts, bursts);
	counter_add(&status->packets, frames);
	histogram_record(&counters_of(worker)->datagram_latency, cycles * 1000 / cycles_per_us,
			 frames);
	worker->busy_cycles += cycles;
	COUNT_MANY(counters_of(worker), dataplane_bursts, bursts);
	COUNT_MANY(counters_of(worker), dataplane_busy_us, worker->busy_cycles / cycles_per_us);
	worker->busy_cycles %= cycles_per_us;
}

// Polls each queue once, and leaves the time in `now_cycles`. True if any queue had work.
static bool poll_rxqs(struct worker *worker, uint64_t *now_cycles, uint64_t cycles_per_us) {
	if (UNLIKELY(worker->rxq_count == 0))
		*now_cycles = rte_rdtsc();
	bool worked = false;
	for (size_t i = 0; i < worker->rxq_count; i++) {
		struct rxq *rxq = worker->rxqs[i];
		uint64_t start_cycles = *now_cycles;
		// The kernel's frames go first. Replies to gets could otherwise fill a busy link
		// and starve TCP.
		bool kernel_had_frames = rxq->polls_exception &&
					 exception_poll(rxq->exception, &rxq->queue, start_cycles);
		struct rte_mbuf *mbufs[SERVED_FRAMES];
		uint32_t received = 0;
		uint16_t count = rxq_receive(rxq, counters_of(worker), mbufs, &received);
		if (count > 0)
			serve_burst(worker, rxq, mbufs, count);
		*now_cycles = rte_rdtsc();
		uint64_t cycles = *now_cycles - start_cycles;
		counter_add(&rxq->status->polls, 1);
		if (received > 0)
			count_bursts(worker, rxq->status, received, cycles, cycles_per_us);
		if (received > 0 || kernel_had_frames) {
			counter_add(&rxq->status->busy_cycles, cycles);
			worked = true;
		}
	}
	return worked;
}

// The worker goes offline first, or else every grace period would wait for it to wake.
static void sleep_while_idle(const struct worker *worker, uint64_t idle_us) {
	uint64_t longest_us =
		atomic_load_explicit(&worker->table->idle_sleep_us, memory_order_relaxed);
	if (longest_us == 0)
		return;
	uint64_t sleep_us = MIN(idle_us / IDLE_SLEEP_DIVISOR, longest_us);
	urcu_qsbr_thread_offline();
	ASSERT(!thread_is_online());
	nanosleep(&(struct timespec){.tv_nsec = (long)sleep_us * 1000}, NULL);
	urcu_qsbr_thread_online();
}

static void raise_allowances(struct worker *worker, uint64_t idle_from_us, uint64_t idle_to_us) {
	uint64_t bursts =
		idle_to_us / IDLE_US_PER_ALLOWED_BURST - idle_from_us / IDLE_US_PER_ALLOWED_BURST;
	for (size_t i = 0; i < worker->rxq_count; i++)
		shedder_raise_allowance(&worker->rxqs[i]->shedder, bursts);
}

// Shows the health check that each queue could answer a get, even while none comes.
static void probe_rxqs(struct worker *worker) {
	struct responder *responder = &worker->responder;
	for (size_t i = 0; i < worker->rxq_count; i++) {
		const struct rxq *rxq = worker->rxqs[i];
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(rxq->queue.mempool);
		prepare_responder(worker, rxq);
		if (mbuf != NULL &&
		    probe_get(responder, &worker->probe_lane, rte_pktmbuf_mtod(mbuf, char *)))
			atomic_store_explicit(&rxq->status->answered_ms,
					      store_now_ms(responder->reader.store),
					      memory_order_relaxed);
		rte_pktmbuf_free(mbuf);
	}
}

// Takes this worker's steps of a move, as worker.h has them. True if it now polls the queue.
static bool follow_assignee(struct worker *worker, struct assigned_rxq *entry) {
	// Pairs with the release below, or with that in assign_rxqs().
	bool is_poller = atomic_load_explicit(&entry->poller, memory_order_acquire) == worker;
	if (entry->assignee == worker && !is_poller)
		atomic_store_explicit(&entry->successor, worker, memory_order_relaxed);
	if (entry->assignee == worker || !is_poller ||
	    atomic_load_explicit(&entry->successor, memory_order_relaxed) != entry->assignee)
		return is_poller;
	atomic_store_explicit(&entry->poller, entry->assignee, memory_order_release);
	return false;
}

// True while the worker has yet to take or give up a queue.
static bool follow_assignments(struct worker *worker) {
	struct rxq_table *table = worker->table;
	// Pairs with the release in assign_rxqs().
	uint64_t generation = atomic_load_explicit(&table->generation, memory_order_acquire);
	if (LIKELY(generation == atomic_load_explicit(&worker->generation, memory_order_relaxed)))
		return false;
	bool is_moving = false;
	worker->rxq_count = 0;
	for (struct assigned_rxq *entry = table->list; entry < table->list + table->count;
	     entry++) {
		bool polls = follow_assignee(worker, entry);
		if (polls)
			worker->rxqs[worker->rxq_count++] = &entry->rxq;
		is_moving |= polls != (entry->assignee == worker);
	}
	if (is_moving)
		return true;
	// The mbufs in this lcore's caches would be lost to the queues that have gone.
	for (size_t i = 0; i < table->count; i++)
		rte_mempool_cache_flush(NULL, table->list[i].rxq.queue.mempool);
	// Pairs with the acquire in await_generation().
	atomic_store_explicit(&worker->generation, generation, memory_order_release);
	return false;
}

static void poll_until_stopped(struct worker *worker) {
	uint64_t cycles_per_us = MAX(rte_get_tsc_hz() / US_PER_S, 1);
	uint64_t now_cycles = rte_rdtsc();
	uint64_t last_work_cycles = now_cycles;
	uint64_t next_probe_cycles = now_cycles;
	while (!atomic_load_explicit(&worker->stopping, memory_order_relaxed)) {
		uint64_t start_cycles = now_cycles;
		bool is_moving = follow_assignments(worker);
		if (poll_rxqs(worker, &now_cycles, cycles_per_us) || is_moving) {
			last_work_cycles = now_cycles;
		} else if (now_cycles - last_work_cycles > IDLE_SPIN_US * cycles_per_us) {
			for (size_t i = 0; i < worker->rxq_count; i++)
				rxq_reclaim_mbufs(worker->rxqs[i]);
			sleep_while_idle(worker, (now_cycles - last_work_cycles) / cycles_per_us);
			now_cycles = rte_rdtsc();
			raise_allowances(worker, start_cycles / cycles_per_us,
					 now_cycles / cycles_per_us);
		}
		if (UNLIKELY(now_cycles >= next_probe_cycles)) {
			probe_rxqs(worker);
			next_probe_cycles = now_cycles + PROBE_INTERVAL_US * cycles_per_us;
		}
		// Every value has been copied to its reply and sent, so the control plane may now
		// reuse the items that were read (invariant 1).
		DEBUG_ASSERT(thread_is_online() && worker->tx_buffer.mbuf_count == 0);
		urcu_qsbr_quiescent_state();
		COUNT(counters_of(worker), dataplane_turns);
	}
}

void *worker_main(void *argument) {
	struct worker *worker = argument;
	worker->thread_id = gettid();
	worker->responder.send_long_reply = tx_buffer_add_long_reply;
	worker->responder.context = &worker->tx_buffer;
	worker->tx_buffer.counters = counters_of(worker);
	// Workers start far apart, so that a client does not join the fragments of two replies.
	worker->tx_buffer.next_fragment_id =
		(uint32_t)random_next(&worker->responder.reader.random_state);
	prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
	// An lcore id gives the thread a cache of its own in each mempool.
	rte_thread_register();
	urcu_qsbr_register_thread();
	poll_until_stopped(worker);
	urcu_qsbr_unregister_thread();
	rte_thread_unregister();
	return NULL;
}
