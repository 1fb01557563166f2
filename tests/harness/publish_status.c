// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Publishes a data plane's status with known figures, and with faults that a real port does not
// have on request: three queues on two cores, at 1,000, 2,000 and 6,000 packets a second.

#include "common/base/log.h"
#include "common/store/file.h"
#include "common/store/grace.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define QUEUE_COUNT 3
#define TICK_US 2000

static struct queue_status *status_of(const struct store *store, unsigned queue) {
	return &store->lanes[queue / 2].queues[queue % 2];
}

// A cycle is a millisecond.
static void publish_queue(const struct store *store, unsigned queue, uint64_t elapsed_ms) {
	static const uint64_t packets_per_ms[QUEUE_COUNT] = {1, 2, 6};
	struct queue_status *status = status_of(store, queue);
	status->queue = (uint16_t)queue;
	status->cpu = (uint16_t)(4 + queue / 2);
	status->node = 1;
	status->packets = packets_per_ms[queue] * elapsed_ms;
	status->bursts = elapsed_ms;
	status->busy_cycles = status->packets / 10;
	status->total_cycles = elapsed_ms;
	status->nic_drops = queue == 2 ? elapsed_ms : 0;
	status->polled_ms = store_now_ms(store);
}

static bool has_fault(const char *directory, const char *name) {
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", directory, name);
	return access(path, F_OK) == 0;
}

static void publish(const struct store *store, const char *faults, uint64_t elapsed_ms) {
	struct dataplane_status *status = &store->header->dataplane;
	struct port_status *port = &status->ports[0];
	status->cycles_per_s = 1000;
	port->link_up = !has_fault(faults, "link");
	port->exception = has_fault(faults, "exception") ? EXCEPTION_DOWN : EXCEPTION_UP;
	port->missed = elapsed_ms;
	status->port_count = 1;
	if (port->link_up && port->exception == EXCEPTION_UP)
		status->writes_reached_ms = store_now_ms(store);
	for (unsigned queue = 0; queue < QUEUE_COUNT; queue++)
		if (queue != 1 || !has_fault(faults, "queue"))
			publish_queue(store, queue, elapsed_ms);
	if (!has_fault(faults, "get"))
		status_of(store, 2)->answered_ms = store_now_ms(store);
}

int main(int argc, char **argv) {
	struct store store;
	struct error error = {"usage: publish_status STORE PORT-NAME DIRECTORY-OF-FAULTS"};
	if (argc != 4 || store_attach(&store, argv[1], &error) < 0) {
		log_error("%s", error.text);
		return EXIT_FAILURE;
	}
	snprintf(store.header->dataplane.ports[0].name, STATUS_NAME_BYTES, "%s", argv[2]);
	for (uint64_t started_ms = clock_steady_ms();; usleep(TICK_US)) {
		publish(&store, argv[3], clock_steady_ms() - started_ms);
		grace_serve(&store, 0);
	}
}
