// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "workers.h"

#include "common/store/grace.h"

#include <errno.h>
#include <urcu/urcu-qsbr.h>

#include <rte_launch.h>

#define GRACE_WAIT_MS 100

static void assign_duties(struct lcore *lcore, unsigned cpu, const struct harbor *harbor) {
	const struct queue_map *map = &harbor->layout.map;
	for (size_t port = 0; port < map->port_count; port++) {
		const struct berth *berth = &harbor->berths[port];
		for (uint16_t number = 0; number < map->ports[port].queue_count; number++) {
			if (map->ports[port].cpus[number] != cpu)
				continue;
			struct port_queue queue = berth->port.queues[number];
			lcore->duties[lcore->duty_count++] = (struct duty){
				.queue = queue,
				.border = berth->has_border ? &berth->border : NULL,
				.pumps = number == 0 && berth->border.exception != NULL,
				.shedder = shedder_for(queue.ring_frames / BURST_FRAMES),
				.port = (uint16_t)port,
				.number = number,
			};
		}
	}
}

int crew_init(struct crew *crew, const struct polling_settings *settings,
	      const struct harbor *harbor, struct error *error) {
	const struct cpu_list *cpus = &harbor->layout.map.lcores;
	crew->lcore_count = cpus->count;
	for (size_t i = 0; i < crew->lcore_count; i++) {
		// A reload may raise the reply limit. Pages that no reply reaches cost nothing.
		char *scratch = malloc(UDP_REPLY_CEILING_BYTES);
		if (scratch == NULL)
			return error_set(error, -ENOMEM, "no memory for replies");
		crew->lcores[i] = (struct lcore){
			.responder.scratch.data = scratch,
			.idle_sleep_us = settings->spin ? 0 : settings->idle_sleep_us,
		};
		assign_duties(&crew->lcores[i], cpus->cpus[i], harbor);
	}
	return 0;
}

void crew_set_services(struct crew *crew, struct udp_service *services) {
	for (struct lcore *lcore = crew->lcores; lcore < crew->lcores + crew->lcore_count; lcore++)
		for (size_t i = 0; i < lcore->duty_count; i++)
			atomic_store_explicit(&lcore->duties[i].service,
					      &services[lcore->duties[i].port],
					      memory_order_release);
	urcu_qsbr_synchronize_rcu();
	if (crew->services != NULL && crew->services->acl.throttle == services->acl.throttle)
		crew->services->acl.throttle = NULL;
	services_destroy(crew->services);
	crew->services = services;
}

static void *serve_grace_periods(void *argument) {
	struct crew *crew = argument;
	while (!atomic_load(&crew->stopping))
		grace_serve(crew->store, GRACE_WAIT_MS);
	return NULL;
}

int crew_start(struct crew *crew, const struct store *store, struct error *error) {
	crew->store = store;
	atomic_store(&crew->stopping, false);
	// It inherits the main thread's CPUs, which are not the lcores'.
	int failure = pthread_create(&crew->grace_thread, NULL, serve_grace_periods, crew);
	if (failure != 0)
		return error_set(error, -failure, "cannot start a thread: %s", strerror(failure));
	pthread_setname_np(crew->grace_thread, "grace");
	for (size_t i = 0; i < crew->lcore_count; i++) {
		struct lcore *lcore = &crew->lcores[i];
		reader_init(&lcore->responder.reader, store, &store->lanes[i]);
		atomic_store(&lcore->stopping, false);
		rte_eal_remote_launch(lcore_run, lcore, eal_worker_lcore(i));
	}
	return 0;
}

void crew_stop(struct crew *crew) {
	atomic_store(&crew->stopping, true);
	for (size_t i = 0; i < crew->lcore_count; i++)
		atomic_store(&crew->lcores[i].stopping, true);
	pthread_join(crew->grace_thread, NULL);
	for (size_t i = 0; i < crew->lcore_count; i++)
		rte_eal_wait_lcore(eal_worker_lcore(i));
}

static uint64_t turns_of(const struct crew *crew, size_t lane) {
	return atomic_load(&crew->store->lanes[lane].counters.named[COUNTER_dataplane_turns]);
}

bool crew_has_advanced(struct crew *crew) {
	for (size_t i = 0; i < crew->lcore_count; i++)
		if (turns_of(crew, i) == crew->turns_seen[i])
			return false;
	for (size_t i = 0; i < crew->lcore_count; i++)
		crew->turns_seen[i] = turns_of(crew, i);
	return true;
}
