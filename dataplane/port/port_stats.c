// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/port_stats.h"

#include "common/base/assertions.h"
#include "common/base/log.h"
#include "common/topology/interface.h"

#define NO_XSTAT UINT64_MAX
#define PUBLISH(field, value) atomic_store_explicit(&(field), (value), memory_order_relaxed)

static void reset_status(const struct port_map *map, const struct store *store,
			 enum port_state state) {
	struct dataplane_status *status = &store->header->dataplane;
	for (size_t lane = 0; lane < store->header->lanes_claimed; lane++)
		memset(store->lanes[lane].queues, 0, sizeof(store->lanes[lane].queues));
	for (size_t i = 0; i < map->port_count; i++) {
		struct port_status port = {.node = (int16_t)map->ports[i].node,
					   .state = (uint8_t)state};
		memcpy(port.name, map->ports[i].name, STATUS_NAME_BYTES);
		memcpy(&status->ports[i], &port, sizeof(port));
	}
	const char *interface = map->ports[0].kind == PORT_INTERFACE ? map->ports[0].device : "";
	snprintf(status->interface, sizeof(status->interface), "%s", interface);
	PUBLISH(status->port_count, (uint32_t)map->port_count);
}

// The queues fill the lanes' places in order. `first_place` is that of the port's first queue.
static void place_queues(struct served_port *port, size_t position, const struct store *store,
			 size_t first_place) {
	uint64_t now_ms = MAX(store_now_ms(store), 1); // 0 would mark the place as unused
	for (uint16_t queue = 0; queue < port->spec->queue_count; queue++) {
		size_t place = first_place + queue;
		ASSERT(place / LANE_QUEUE_LIMIT < store->header->lanes_claimed);
		struct queue_status *status =
			&store->lanes[place / LANE_QUEUE_LIMIT].queues[place % LANE_QUEUE_LIMIT];
		PUBLISH(status->port, (uint16_t)position);
		PUBLISH(status->queue, queue);
		PUBLISH(status->answered_ms, now_ms);
		PUBLISH(status->polled_ms, now_ms);
		port->polls_seen[queue] = 0;
		port->queue_status[queue] = status;
	}
	port->last_frame_ms = now_ms;
}

// DPDK 25.11 has a queue's drops only among the extended statistics, where they have always been
// too.
static void find_drop_counters(struct served_port *port) {
	for (uint16_t queue = 0; queue < port->spec->queue_count; queue++) {
		char name[RTE_ETH_XSTATS_NAME_SIZE];
		snprintf(name, sizeof(name), "rx_q%u_errors", queue);
		if (!port_is_pci(port->spec) || !recovery_port_works(&port->recovery) ||
		    rte_eth_xstats_get_id_by_name(port->dpdk.queues[queue].port_id, name,
						  &port->drops_xstat[queue]) < 0)
			port->drops_xstat[queue] = NO_XSTAT;
	}
}

// Whether clients' TCP passes through this process, so that deletes are lost while it is away.
static bool carries_writes(const struct ports *ports) {
	bool has_exception = false;
	for (size_t i = 0; i < ports->open_count; i++)
		has_exception |= ports->map.ports[i].has_exception;
	return has_exception && !ports->settings->separate_tcp;
}

void port_stats_start(struct ports *ports, const struct store *store) {
	struct dataplane_status *status = &store->header->dataplane;
	ports->stats_start_cycles = rte_rdtsc();
	reset_status(&ports->map, store, PORT_STATE_OPEN);
	PUBLISH(status->cycles_per_s, rte_get_tsc_hz());
	if (!carries_writes(ports))
		PUBLISH(status->writes_reached_ms, 0);
	else if (status->writes_reached_ms == 0 &&
		 !status->outage_is_open) // a port may never come up
		PUBLISH(status->writes_reached_ms, store_now_ms(store));
	for (size_t i = 0, place = 0; i < ports->open_count; i++) {
		struct served_port *port = &ports->list[i];
		port->exception.status = &status->ports[i];
		port->passed_writes = false;
		place_queues(port, i, store, place);
		find_drop_counters(port);
		place += port->spec->queue_count;
	}
	port_stats_publish_cpus(ports);
}

void port_stats_publish_cpus(const struct ports *ports) {
	for (const struct served_port *port = ports->list; port < ports->list + ports->open_count;
	     port++) {
		for (uint16_t queue = 0; queue < port->spec->queue_count; queue++) {
			unsigned cpu = port->spec->cpus[queue];
			PUBLISH(port->queue_status[queue]->cpu, (uint16_t)cpu);
			PUBLISH(port->queue_status[queue]->node,
				(int16_t)ports->host.cpus[cpu].node);
		}
	}
}

void port_stats_publish_closed(const struct port_map *map, const struct store *store,
			       enum port_state state, uint32_t mtu_bytes) {
	reset_status(map, store, state);
	PUBLISH(store->header->dataplane.ports[0].mtu_bytes, mtu_bytes);
	PUBLISH(store->header->dataplane.ports[0].closed_ms, store_now_ms(store));
}

bool port_stats_know_interface(const char *name, const struct store *store) {
	return strncmp(store->header->dataplane.interface, name, STATUS_NAME_BYTES) == 0;
}

void port_stats_backdate_outage(const struct served_port *port, const struct store *store) {
	_Atomic uint64_t *reached_ms = &store->header->dataplane.writes_reached_ms;
	uint64_t seen_ms = *reached_ms;
	if (port->spec->has_exception && port->last_frame_ms < seen_ms)
		atomic_compare_exchange_strong(reached_ms, &seen_ms, port->last_frame_ms);
}

static void publish_polling(struct served_port *port, uint64_t now_ms, uint64_t total_cycles) {
	uint64_t packets = 0;
	for (uint16_t queue = 0; queue < port->spec->queue_count; queue++) {
		struct queue_status *status = port->queue_status[queue];
		uint64_t polls = atomic_load_explicit(&status->polls, memory_order_relaxed);
		if (polls != port->polls_seen[queue])
			PUBLISH(status->polled_ms, now_ms);
		port->polls_seen[queue] = polls;
		packets += atomic_load_explicit(&status->packets, memory_order_relaxed);
		PUBLISH(status->total_cycles, total_cycles);
	}
	if (packets != port->packets_seen)
		port->last_frame_ms = now_ms;
	port->packets_seen = packets;
}

// The driver's own counts, which are 0 for a queue that it does not count. One call reads them all,
// since each may be a request to the NIC's firmware.
static void read_queue_drops(const struct served_port *port, uint64_t drops[PORT_QUEUE_LIMIT]) {
	unsigned count = 0;
	while (count < port->dpdk.queue_count && port->drops_xstat[count] != NO_XSTAT)
		count++;
	if (count > 1)
		rte_eth_xstats_get_by_id(port->dpdk.queues[0].port_id, port->drops_xstat, drops,
					 count);
}

static bool is_alone_on_its_ethdev(const struct port *port, uint16_t position) {
	return port->queues[position].queue_id == 0 &&
	       (position + 1 == port->queue_count || port->queues[position + 1].queue_id == 0);
}

// Many drivers count drops only for a whole ethdev. That serves a queue that has one to itself.
static void publish_drops(const struct served_port *port, struct port_status *status) {
	uint64_t drops[PORT_QUEUE_LIMIT] = {0};
	read_queue_drops(port, drops);
	struct rte_eth_stats sum = {0};
	for (uint16_t i = 0; i < port->dpdk.queue_count; i++) {
		const struct port_queue *queue = &port->dpdk.queues[i];
		struct rte_eth_stats device = {0};
		if (queue->queue_id == 0 && rte_eth_stats_get(queue->port_id, &device) != 0)
			return;
		if (is_alone_on_its_ethdev(&port->dpdk, i))
			drops[i] = device.imissed;
		uint64_t shed =
			port_is_af_xdp(&port->dpdk) ? xdp_shed_count(&port->dpdk.xdp, i) : 0;
		PUBLISH(port->queue_status[i]->nic_drops, drops[i] + shed);
		sum.imissed += device.imissed + shed;
		sum.rx_nombuf += device.rx_nombuf;
		sum.ierrors += device.ierrors;
	}
	PUBLISH(status->missed, sum.imissed);
	PUBLISH(status->no_buffer, sum.rx_nombuf);
	PUBLISH(status->errors, sum.ierrors);
}

// DPDK's AF_XDP driver reports every link as up, so the kernel is asked instead. The speed may take
// a call to the NIC's firmware, so it is asked for only as the link comes up.
static struct rte_eth_link link_of_interface(const struct followed_interface *interface,
					     const struct port_status *last) {
	struct rte_eth_link link = {.link_status = interface->is_running};
	if (link.link_status == RTE_ETH_LINK_UP)
		link.link_speed = last->link_up ? last->speed_mbps
						: interface_speed_mbps(interface->current_name);
	return link;
}

// A device that is being reset may well report its link as up.
static struct rte_eth_link link_of(const struct served_port *port, const struct port_status *last) {
	struct rte_eth_link link;
	if (port->spec->kind == PORT_INTERFACE)
		return link_of_interface(&port->lower, last);
	if (recovery_port_works(&port->recovery) &&
	    rte_eth_link_get_nowait(port->dpdk.queues[0].port_id, &link) == 0)
		return link;
	return (struct rte_eth_link){.link_status = RTE_ETH_LINK_DOWN};
}

// True if the link is up.
static bool publish_link(struct served_port *port, struct port_status *status) {
	struct rte_eth_link link = link_of(port, status);
	bool down = link.link_status == RTE_ETH_LINK_DOWN;
	if (down && !port->link_was_down)
		log_warning("the link of %s is down", port->spec->name);
	if (!down && port->link_was_down)
		log_info("the link of %s is up", port->spec->name);
	port->link_was_down = down;
	PUBLISH(status->link_up, !down);
	PUBLISH(status->speed_mbps,
		link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN ? link.link_speed : 0);
	return !down;
}

// True if the port answers at all the addresses of its spec.
static bool publish_addresses(const struct served_port *port, struct port_status *status) {
	const struct network_list *wanted = &port->spec->addresses;
	uint16_t missing_count = 0;
	for (size_t i = 0; i < wanted->count; i++)
		if (!network_list_has_address(&port->addresses, &wanted->networks[i].address) &&
		    missing_count++ == 0)
			status->first_missing = wanted->networks[i].address;
	PUBLISH(status->missing_count, missing_count);
	return missing_count == 0;
}

// False if the port has an exception path, and clients' writes cannot get through it now.
static bool publish_port(struct served_port *port, struct port_status *status) {
	bool link_up = publish_link(port, status);
	if (recovery_port_works(&port->recovery))
		publish_drops(port, status);
	PUBLISH(status->is_backup, port->is_backup);
	PUBLISH(status->mtu_bytes, port->mtu_bytes);
	bool has_addresses = publish_addresses(port, status);
	if (!port->spec->has_exception)
		return true;
	bool kernel_up = port->interface.is_running;
	PUBLISH(status->exception, kernel_up ? EXCEPTION_UP : EXCEPTION_DOWN);
	return link_up && kernel_up && has_addresses;
}

void port_stats_update(struct ports *ports, const struct store *store, bool control_is_silent) {
	struct dataplane_status *status = &store->header->dataplane;
	uint64_t now_ms = store_now_ms(store);
	bool all_pass = true, has_returned = false;
	for (size_t i = 0; i < ports->open_count; i++) {
		struct served_port *port = &ports->list[i];
		bool passes = publish_port(port, &status->ports[i]) && !control_is_silent;
		all_pass &= passes;
		has_returned |= passes && !port->passed_writes;
		port->passed_writes = passes;
		publish_polling(port, now_ms, rte_rdtsc() - ports->stats_start_cycles);
	}
	PUBLISH(status->interface_is_running, ports->list[0].interface.is_running);
	if (!carries_writes(ports))
		return;
	if (all_pass)
		PUBLISH(status->writes_reached_ms, now_ms);
	// Pairs with the exchange in the control plane's check_returns(), which then reads that
	// time.
	if (has_returned)
		atomic_store_explicit(&status->port_has_returned, true, memory_order_release);
}
