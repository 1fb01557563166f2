// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "crew.h"

#include "store/grace.h"

#include <errno.h>

#include <rte_launch.h>

#define GRACE_WAIT_MS 100

int crew_init(struct crew *crew, const struct dataplane_settings *settings,
	      struct udp_service *service, const struct port *port, struct error *error) {
	crew->lcore_count = settings->eal.workers.count;
	for (size_t i = 0; i < crew->lcore_count; i++) {
		size_t scratch_bytes = service->gate.reply_limit_bytes;
		char *scratch = malloc(scratch_bytes);
		if (scratch == NULL)
			return error_set(error, -ENOMEM,
					 "no memory for replies; lower --udp-reply-limit");
		crew->lcores[i] = (struct lcore){
			.responder = {.service = service,
				      .scratch = buffer_fixed(scratch, scratch_bytes)},
			.queue = port->queues[i],
			.idle_sleep_us =
				settings->polling.spin ? 0 : settings->polling.idle_sleep_us,
		};
	}
	return 0;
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
	rte_eal_mp_wait_lcore();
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
