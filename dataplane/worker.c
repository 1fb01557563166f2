// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "worker.h"

#include "common/base/assertions.h"
#include "common/base/random.h"
#include "common/store/grace.h"
#include "udp/probe.h"

#include <errno.h>
#include <sys/prctl.h>
#include <urcu/urcu-qsbr.h>

#include <rte_cycles.h>
#include <rte_launch.h>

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
// How soon the grace thread notices that it is to stop.
#define GRACE_WAIT_MS 100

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

// The responder may use the service until this worker's next quiescent state.
static void select_service(struct responder *responder, const struct rxq *rxq) {
	DEBUG_ASSERT(thread_is_online());
	// Pairs with the release in workers_update_services().
	responder->service = atomic_load_explicit(&rxq->service, memory_order_acquire);
}

static void serve_burst(struct worker *worker, const struct rxq *rxq, struct rte_mbuf **mbufs,
			uint16_t count) {
	struct responder *responder = &worker->responder;
	select_service(responder, rxq);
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
	worker->busy_cycles += cycles;
	COUNT_MANY(counters_of(worker), dataplane_bursts, bursts);
	COUNT_MANY(counters_of(worker), dataplane_busy_us, worker->busy_cycles / cycles_per_us);
	worker->busy_cycles %= cycles_per_us;
}

// Polls each queue once, and leaves the time in `now_cycles`. True if any queue had work.
static bool poll_rxqs(struct worker *worker, uint64_t *now_cycles, uint64_t cycles_per_us) {
	bool worked = false;
	for (struct rxq *rxq = worker->rxqs; rxq < worker->rxqs + worker->rxq_count; rxq++) {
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
	if (worker->idle_sleep_us == 0)
		return;
	uint64_t sleep_us = MIN(idle_us / IDLE_SLEEP_DIVISOR, worker->idle_sleep_us);
	urcu_qsbr_thread_offline();
	ASSERT(!thread_is_online());
	nanosleep(&(struct timespec){.tv_nsec = (long)sleep_us * 1000}, NULL);
	urcu_qsbr_thread_online();
}

static void raise_allowances(struct worker *worker, uint64_t idle_from_us, uint64_t idle_to_us) {
	uint64_t bursts =
		idle_to_us / IDLE_US_PER_ALLOWED_BURST - idle_from_us / IDLE_US_PER_ALLOWED_BURST;
	for (size_t i = 0; i < worker->rxq_count; i++)
		shedder_raise_allowance(&worker->rxqs[i].shedder, bursts);
}

// Shows the health check that each queue could answer a get, even while none comes.
static void probe_rxqs(struct worker *worker) {
	struct responder *responder = &worker->responder;
	for (struct rxq *rxq = worker->rxqs; rxq < worker->rxqs + worker->rxq_count; rxq++) {
		struct rte_mbuf *mbuf = rte_pktmbuf_alloc(rxq->queue.mempool);
		select_service(responder, rxq);
		if (mbuf != NULL &&
		    probe_get(responder, &worker->probe_lane, rte_pktmbuf_mtod(mbuf, char *)))
			atomic_store_explicit(&rxq->status->answered_ms,
					      store_now_ms(responder->reader.store),
					      memory_order_relaxed);
		rte_pktmbuf_free(mbuf);
	}
}

static void poll_until_stopped(struct worker *worker) {
	uint64_t cycles_per_us = MAX(rte_get_tsc_hz() / US_PER_S, 1);
	uint64_t now_cycles = rte_rdtsc();
	uint64_t last_work_cycles = now_cycles;
	uint64_t next_probe_cycles = now_cycles;
	while (!atomic_load_explicit(&worker->stopping, memory_order_relaxed)) {
		uint64_t start_cycles = now_cycles;
		if (poll_rxqs(worker, &now_cycles, cycles_per_us)) {
			last_work_cycles = now_cycles;
		} else if (now_cycles - last_work_cycles > IDLE_SPIN_US * cycles_per_us) {
			for (size_t i = 0; i < worker->rxq_count; i++)
				rxq_reclaim_mbufs(&worker->rxqs[i]);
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

static int worker_main(void *argument) {
	struct worker *worker = argument;
	worker->responder.send_long_reply = tx_buffer_add_long_reply;
	worker->responder.context = &worker->tx_buffer;
	worker->tx_buffer.counters = counters_of(worker);
	// Workers start far apart, so that a client does not join the fragments of two replies.
	worker->tx_buffer.next_fragment_id =
		(uint32_t)random_next(&worker->responder.reader.random_state);
	prctl(PR_SET_TIMERSLACK, TIMER_SLACK_NS);
	urcu_qsbr_register_thread();
	poll_until_stopped(worker);
	urcu_qsbr_unregister_thread();
	return 0;
}

static void *grace_thread_main(void *argument) {
	struct workers *workers = argument;
	while (!atomic_load(&workers->stopping))
		grace_serve(workers->store, GRACE_WAIT_MS);
	return NULL;
}

static struct rxq make_rxq(struct ports *ports, size_t port_position, uint16_t queue_position) {
	struct served_port *port = &ports->list[port_position];
	struct port_queue queue = port->dpdk.queues[queue_position];
	bool has_exception = port->spec->has_exception;
	return (struct rxq){
		.queue = queue,
		.needs_filter =
			port_is_pci(port->spec) || ports->settings->vlan != 0 || has_exception,
		.tx_checksum_offload = port->dpdk.tx_checksum_offload,
		.polls_exception = has_exception && queue_position == 0,
		.vlan = (uint16_t)ports->settings->vlan,
		.first_udp_port = ports->first_udp_port,
		.last_udp_port = ports->last_udp_port,
		.port_position = (uint16_t)port_position,
		.queue_position = queue_position,
		.exception = has_exception ? &port->exception : NULL,
		.shedder = shedder_for(queue.rx_descriptors / BURST_FRAMES),
	};
}

static void assign_rxqs(struct worker *worker, unsigned cpu, struct ports *ports) {
	for (size_t port = 0; port < ports->open_count; port++)
		for (uint16_t queue = 0; queue < ports->map.ports[port].queue_count; queue++)
			if (ports->map.ports[port].cpus[queue] == cpu)
				worker->rxqs[worker->rxq_count++] = make_rxq(ports, port, queue);
}

int workers_init(struct workers *workers, struct ports *ports, struct error *error) {
	workers->ports = ports;
	workers->count = ports->map.lcores.count;
	for (size_t i = 0; i < workers->count; i++) {
		struct responder_memory *memory = responder_memory_create();
		if (memory == NULL)
			return error_set(error, -ENOMEM, "no memory for replies");
		workers->list[i] = (struct worker){
			.responder.memory = memory,
			.idle_sleep_us = ports->settings->spin ? 0 : ports->settings->idle_sleep_us,
		};
		assign_rxqs(&workers->list[i], ports->map.lcores.cpus[i], ports);
	}
	return 0;
}

// All the ports share one throttle, so that a client cannot draw its rate from each. The first
// service owns it.
static void free_services(struct udp_service *services) {
	if (services != NULL)
		udp_acl_free(&services[0].acl);
	free(services);
}

// With `throttle` NULL, the services get a new one if the settings ask for a rate limit.
static int fill_services(struct udp_service *services, const struct ports *ports,
			 struct udp_settings udp, uint64_t silence_limit_s,
			 struct throttle *throttle, struct error *error) {
	for (size_t i = 0; i < ports->open_count; i++) {
		const struct served_port *port = &ports->list[i];
		struct udp_service *service = &services[i];
		// With no limit, udp_acl_init() makes no throttle.
		if (throttle != NULL || i > 0)
			udp.source_limit_bytes = 0;
		int status = udp_acl_init(&service->acl, &udp, &port->networks, error);
		if (status < 0)
			return status;
		service->addresses = port->addresses;
		service->mtus = port->path_mtus;
		service->port = htons(ports->first_udp_port);
		service->extra_ports = ports->last_udp_port - ports->first_udp_port;
		service->silence_limit_ms = silence_limit_s * 1000;
		memcpy(&service->mac, &port->dpdk.mac, sizeof(service->mac));
	}
	for (size_t i = 0; i < ports->open_count; i++)
		services[i].acl.throttle = throttle != NULL ? throttle : services[0].acl.throttle;
	return 0;
}

int workers_update_services(struct workers *workers, const struct udp_settings *udp,
			    uint64_t silence_limit_s, bool keep_throttle, struct error *error) {
	struct udp_service *old = workers->services;
	struct throttle *throttle = keep_throttle && old != NULL ? old->acl.throttle : NULL;
	struct udp_service *services = calloc(workers->ports->open_count, sizeof(*services));
	if (services == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	int status =
		fill_services(services, workers->ports, *udp, silence_limit_s, throttle, error);
	if (status < 0) {
		free_services(services);
		return status;
	}
	// Pairs with the acquire in select_service().
	for (struct worker *worker = workers->list; worker < workers->list + workers->count;
	     worker++)
		for (struct rxq *rxq = worker->rxqs; rxq < worker->rxqs + worker->rxq_count; rxq++)
			atomic_store_explicit(&rxq->service, &services[rxq->port_position],
					      memory_order_release);
	workers->services = services;
	ASSERT(!thread_is_online());
	urcu_qsbr_synchronize_rcu();
	if (throttle != NULL)
		old->acl.throttle = NULL;
	free_services(old);
	return 0;
}

int workers_start(struct workers *workers, const struct store *store, struct error *error) {
	ASSERT(workers->store == NULL && workers->count <= store->geometry.lane_count);
	workers->store = store;
	atomic_store(&workers->stopping, false);
	// The grace thread inherits the main thread's CPUs, so it takes no time from a worker.
	int failure = pthread_create(&workers->grace_thread, NULL, grace_thread_main, workers);
	if (failure != 0) {
		workers->store = NULL;
		return error_set(error, -failure, "cannot start a thread: %s", strerror(failure));
	}
	pthread_setname_np(workers->grace_thread, "grace");
	for (size_t i = 0; i < workers->count; i++) {
		struct worker *worker = &workers->list[i];
		reader_init(&worker->responder.reader, store, &store->lanes[i]);
		for (struct rxq *rxq = worker->rxqs; rxq < worker->rxqs + worker->rxq_count; rxq++)
			rxq->status = workers->ports->list[rxq->port_position]
					      .queue_status[rxq->queue_position];
		atomic_store(&worker->stopping, false);
		rte_eal_remote_launch(worker_main, worker, eal_worker_lcore(i));
	}
	return 0;
}

void workers_stop(struct workers *workers) {
	atomic_store(&workers->stopping, true);
	for (size_t i = 0; i < workers->count; i++)
		atomic_store(&workers->list[i].stopping, true);
	pthread_join(workers->grace_thread, NULL);
	for (size_t i = 0; i < workers->count; i++)
		rte_eal_wait_lcore(eal_worker_lcore(i));
	workers->store = NULL;
}

static uint64_t rounds_of(const struct workers *workers, size_t lane) {
	return atomic_load(&workers->store->lanes[lane].counters.named[COUNTER_dataplane_turns]);
}

bool workers_have_advanced(struct workers *workers) {
	for (size_t i = 0; i < workers->count; i++)
		if (rounds_of(workers, i) == workers->rounds_seen[i])
			return false;
	for (size_t i = 0; i < workers->count; i++)
		workers->rounds_seen[i] = rounds_of(workers, i);
	return true;
}
