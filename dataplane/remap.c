// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "remap.h"

#include "common/base/log.h"
#include "port/port_stats.h"

#include <errno.h>

int remap_claim_lanes(const struct port_map *map, const struct store *store, struct error *error) {
	if (store_claim_lanes(store, (uint32_t)port_map_lanes_needed(map)))
		return 0;
	uint32_t lane_count = store->header->lane_limit;
	return error_set(error, -E2BIG,
			 "a store of this size has lanes for %u lcores and %u queues; name fewer, "
			 "or give the control plane a larger -m",
			 lane_count, lane_count * LANE_QUEUE_LIMIT);
}

static void warn_of_queue_counts(const struct port_map *map, const struct port_map *wanted) {
	for (const struct port_spec *port = map->ports; port < map->ports + map->port_count;
	     port++) {
		const struct port_spec *next = port_map_find(wanted, port->name);
		if (next != NULL && next->queue_count != port->queue_count)
			log_warning("%s keeps its %u queue%s until a restart, although the "
				    "settings now ask for %u%s",
				    port->name, port->queue_count,
				    port->queue_count == 1 ? "" : "s", next->queue_count,
				    map->lcores.count < wanted->lcores.count
					    ? "; some of the cores have no queue till then"
					    : "");
	}
}

int remap_plan(struct port_map *map, const struct workers *workers, const struct settings *fresh,
	       struct error *error) {
	const struct host *host = &workers->ports->host;
	struct port_map wanted;
	*map = workers->ports->map;
	int status =
		port_map_resolve(&wanted, &fresh->dataplane, &fresh->control.config, host, error);
	// The members keep the numbers that they were opened with, although one may have gone
	// since.
	if (status == 0 && port_map_is_bond(map)) {
		wanted = *map;
		status = port_map_place_queues(&wanted, &fresh->dataplane, &fresh->control.config,
					       host, error);
	}
	if (status == 0)
		status = port_map_take_cpus(map, &wanted, host, error);
	if (status == 0)
		status = cpu_list_check_usable(&wanted.lcores, error);
	if (status == 0 && workers->store != NULL)
		status = remap_claim_lanes(map, workers->store, error);
	if (status == 0)
		warn_of_queue_counts(map, &wanted);
	return status;
}

int remap_apply(struct workers *workers, const struct port_map *map, struct error *error) {
	struct ports *ports = workers->ports;
	if (workers->store == NULL) {
		ports->map = *map;
		return 0;
	}
	int status = workers_pin(workers, &map->lcores, error);
	if (status == 0)
		ports->map = *map;
	else
		workers_pin(workers, &ports->map.lcores, &(struct error){0});
	workers_assign(workers);
	port_stats_publish_cpus(ports);
	return status;
}
