// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "workers.h"

#include "common/base/assertions.h"
#include "common/store/grace.h"

#include <dirent.h>
#include <errno.h>
#include <urcu/urcu-qsbr.h>

// How soon the grace thread notices that it is to stop.
#define GRACE_WAIT_MS 100
#define MOVE_WAIT_NS 200000

#define FOR_EACH_RUNNING(thread, workers)                             \
	for (struct worker_thread * (thread) = (workers)->list;       \
	     (thread) < (workers)->list + CPU_LIST_LIMIT; (thread)++) \
		if ((thread)->is_running)

static struct rxq make_rxq(struct ports *ports, size_t port_position, uint16_t queue_position) {
	struct served_port *port = &ports->list[port_position];
	const struct port_spec *spec = port->spec;
	struct port_queue queue = port->dpdk.queues[queue_position];
	return (struct rxq){
		.queue = queue,
		.needs_filter = port_is_pci(spec) || spec->vlan != 0 || spec->has_exception,
		.trusts_checksums = port->dpdk.rx_checksum_offload,
		.polls_exception = spec->has_exception && queue_position == 0,
		.vlan = spec->vlan,
		.first_udp_port = ports->first_udp_port,
		.last_udp_port = ports->last_udp_port,
		.port_position = (uint16_t)port_position,
		.queue_position = queue_position,
		.steering = port_is_af_xdp(&port->dpdk)
				    ? &port->dpdk.xdp.state->queues[queue_position]
				    : NULL,
		.exception = spec->has_exception ? &port->exception : NULL,
		.shedder = shedder_for(queue.rx_descriptors / BURST_FRAMES),
	};
}

void workers_init(struct workers *workers, struct ports *ports) {
	workers->ports = ports;
	sched_getaffinity(0, sizeof(workers->allowed_cpus), &workers->allowed_cpus);
	for (size_t port = 0; port < ports->open_count; port++)
		for (uint16_t queue = 0; queue < ports->list[port].dpdk.queue_count; queue++)
			workers->rxqs.list[workers->rxqs.count++].rxq =
				make_rxq(ports, port, queue);
	workers_set_idle_sleep(workers, ports->settings);
}

void workers_set_idle_sleep(struct workers *workers, const struct dataplane_settings *settings) {
	atomic_store(&workers->rxqs.idle_sleep_us, settings->spin ? 0 : settings->idle_sleep_us);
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
		service->mac = port->mac;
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
	// Pairs with the acquire in prepare_responder().
	for (size_t i = 0; i < workers->rxqs.count; i++) {
		struct rxq *rxq = &workers->rxqs.list[i].rxq;
		atomic_store_explicit(&rxq->service, &services[rxq->port_position],
				      memory_order_release);
	}
	workers->services = services;
	ASSERT(!thread_is_online());
	urcu_qsbr_synchronize_rcu();
	if (throttle != NULL)
		old->acl.throttle = NULL;
	free_services(old);
	return 0;
}

static cpu_set_t set_of(unsigned cpu) {
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return set;
}

// Returns an errno, as pthreads do.
static int start_worker(struct workers *workers, struct worker_thread *thread, unsigned cpu) {
	struct worker *worker = &thread->worker;
	size_t lane = (size_t)(thread - workers->list);
	ASSERT(lane < workers->store->header->lanes_claimed);
	if (worker->responder.memory == NULL &&
	    (worker->responder.memory = responder_memory_create()) == NULL)
		return ENOMEM;
	worker->store = *workers->store;
	reader_init(&worker->responder.reader, &worker->store, &worker->store.lanes[lane]);
	worker->table = &workers->rxqs;
	worker->generation = workers->rxqs.generation;
	worker->stopping = false;
	cpu_set_t set = set_of(cpu);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(set), &set);
	int failure = pthread_create(&thread->handle, &attributes, worker_main, worker);
	pthread_attr_destroy(&attributes);
	thread->is_running = failure == 0;
	if (thread->is_running)
		pthread_setname_np(thread->handle, "worker");
	return failure;
}

static void stop_worker(struct worker_thread *thread) {
	ASSERT(thread->worker.rxq_count == 0);
	atomic_store(&thread->worker.stopping, true);
	pthread_join(thread->handle, NULL);
	thread->is_running = false;
}

// NULL if no worker is on that CPU.
static struct worker *worker_on(struct workers *workers, unsigned cpu) {
	FOR_EACH_RUNNING (thread, workers)
		if (thread->cpu == cpu)
			return &thread->worker;
	return NULL;
}

// A running worker is moved if there is one to spare, so that no more lanes are in use during a
// change than before it or after it.
static struct worker_thread *find_spare(struct workers *workers, const struct cpu_list *cpus) {
	FOR_EACH_RUNNING (thread, workers)
		if (!cpu_list_has(cpus, thread->cpu))
			return thread;
	struct worker_thread *thread = workers->list;
	while (thread->is_running)
		thread++;
	return thread;
}

int workers_pin(struct workers *workers, const struct cpu_list *cpus, struct error *error) {
	for (const unsigned *cpu = cpus->cpus; cpu < cpus->cpus + cpus->count; cpu++) {
		if (worker_on(workers, *cpu) != NULL)
			continue;
		struct worker_thread *thread = find_spare(workers, cpus);
		cpu_set_t set = set_of(*cpu);
		int failure = thread->is_running
				      ? pthread_setaffinity_np(thread->handle, sizeof(set), &set)
				      : start_worker(workers, thread, *cpu);
		if (failure != 0)
			return error_set(error, -failure, "cannot run an lcore on CPU %u: %s", *cpu,
					 strerror(failure));
		thread->cpu = *cpu;
	}
	return 0;
}

static void await_generation(const struct worker *worker, uint64_t generation) {
	// Pairs with the release in follow_assignments().
	while (atomic_load_explicit(&worker->generation, memory_order_acquire) != generation)
		nanosleep(&(struct timespec){.tv_nsec = MOVE_WAIT_NS}, NULL);
}

// Returns once every queue has moved. Unless they are to be `polled`, no queue has a worker then.
static void assign_rxqs(struct workers *workers, bool polled) {
	struct rxq_table *table = &workers->rxqs;
	for (struct assigned_rxq *entry = table->list; entry < table->list + table->count;
	     entry++) {
		const struct served_port *port = &workers->ports->list[entry->rxq.port_position];
		bool has_worker = polled && port->recovery.state == RECOVERY_NONE;
		entry->assignee =
			has_worker ? worker_on(workers, port->spec->cpus[entry->rxq.queue_position])
				   : NULL;
		entry->successor = NULL;
		if (entry->poller != NULL)
			continue;
		entry->rxq.status = port->queue_status[entry->rxq.queue_position];
		atomic_store_explicit(&entry->poller, entry->assignee, memory_order_release);
	}
	uint64_t generation = table->generation + 1;
	atomic_store_explicit(&table->generation, generation, memory_order_release);
	FOR_EACH_RUNNING (thread, workers)
		await_generation(&thread->worker, generation);
}

static bool is_worker(struct workers *workers, pid_t thread_id) {
	FOR_EACH_RUNNING (thread, workers)
		if (thread->worker.thread_id == thread_id)
			return true;
	return false;
}

// Any other thread on a worker's CPU would stall it. DPDK and its drivers have threads of their
// own, which only /proc lists.
static void move_other_threads(struct workers *workers) {
	cpu_set_t spare = workers->allowed_cpus;
	FOR_EACH_RUNNING (thread, workers)
		CPU_CLR(thread->cpu, &spare);
	if (CPU_COUNT(&spare) == 0)
		spare = workers->allowed_cpus;
	DIR *tasks = opendir("/proc/self/task");
	if (tasks == NULL)
		return;
	for (const struct dirent *task; (task = readdir(tasks)) != NULL;) {
		pid_t thread_id = (pid_t)strtol(task->d_name, NULL, 10);
		if (thread_id != 0 && !is_worker(workers, thread_id))
			sched_setaffinity(thread_id, sizeof(spare), &spare);
	}
	closedir(tasks);
}

void workers_assign(struct workers *workers) {
	assign_rxqs(workers, true);
	FOR_EACH_RUNNING (thread, workers)
		if (!cpu_list_has(&workers->ports->map.lcores, thread->cpu))
			stop_worker(thread);
	move_other_threads(workers);
}

static void *grace_thread_main(void *argument) {
	struct workers *workers = argument;
	while (!atomic_load(&workers->stopping))
		grace_serve(workers->store, GRACE_WAIT_MS);
	return NULL;
}

int workers_start(struct workers *workers, struct store *store, struct error *error) {
	ASSERT(workers->store == NULL);
	workers->store = store;
	atomic_store(&workers->stopping, false);
	int failure = pthread_create(&workers->grace_thread, NULL, grace_thread_main, workers);
	if (failure != 0) {
		workers->store = NULL;
		return error_set(error, -failure, "cannot start a thread: %s", strerror(failure));
	}
	pthread_setname_np(workers->grace_thread, "grace");
	if (workers->ports == NULL)
		return 0;
	int status = workers_pin(workers, &workers->ports->map.lcores, error);
	if (status == 0)
		workers_assign(workers);
	else
		workers_stop(workers);
	return status;
}

void workers_stop(struct workers *workers) {
	assign_rxqs(workers, false);
	atomic_store(&workers->stopping, true);
	FOR_EACH_RUNNING (thread, workers)
		stop_worker(thread);
	pthread_join(workers->grace_thread, NULL);
	workers->store = NULL;
}

static uint64_t rounds_of(const struct worker_thread *thread) {
	return atomic_load(
		&thread->worker.responder.reader.counters->named[COUNTER_dataplane_turns]);
}

bool workers_have_advanced(struct workers *workers) {
	FOR_EACH_RUNNING (thread, workers)
		if (rounds_of(thread) == thread->rounds_seen)
			return false;
	FOR_EACH_RUNNING (thread, workers)
		thread->rounds_seen = rounds_of(thread);
	return true;
}
