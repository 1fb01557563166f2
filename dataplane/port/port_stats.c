// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/port_stats.h"

#include "common/base/assertions.h"
#include "common/base/log.h"
#include "common/topology/interface.h"

#define PUBLISH(field, value) atomic_store_explicit(&(field), (value), memory_order_relaxed)

static void reset_status(const struct port_map *map, const struct store *store,
			 enum port_state state) {
	struct dataplane_status *status = &store->header->dataplane;
	for (size_t lane = 0; lane < store->geometry.lane_count; lane++)
		memset(store->lanes[lane].queues, 0, sizeof(store->lanes[lane].queues));
	for (size_t i = 0; i < map->port_count; i++) {
		struct port_status port = {.node = (int16_t)map->ports[i].node,
					   .state = (uint8_t)state};
		memcpy(port.name, map->ports[i].name, STATUS_NAME_BYTES);
		memcpy(&status->ports[i], &port, sizeof(port));
	}
	PUBLISH(status->port_count, (uint32_t)map->port_count);
}

// The queues that an lcore polls fill its lane's places in order.
static void assign_lane(struct ports *ports, const struct store *store, size_t lane) {
	ASSERT(lane < store->geometry.lane_count);
	unsigned cpu = ports->map.lcores.cpus[lane];
	uint64_t now_ms = MAX(store_now_ms(store), 1); // 0 would mark the place as unused
	struct queue_status *status = store->lanes[lane].queues;
	for (size_t position = 0; position < ports->open_count; position++) {
		struct served_port *port = &ports->list[position];
		for (uint16_t queue = 0; queue < port->spec->queue_count; queue++) {
			if (port->spec->cpus[queue] != cpu)
				continue;
			PUBLISH(status->port, (uint16_t)position);
			PUBLISH(status->queue, queue);
			PUBLISH(status->cpu, (uint16_t)cpu);
			PUBLISH(status->node, (int16_t)ports->host.cpus[cpu].node);
			PUBLISH(status->answered_ms, now_ms);
			PUBLISH(status->polled_ms, now_ms);
			port->polls_seen[queue] = 0;
			port->queue_status[queue] = status++;
		}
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
	for (size_t i = 0; i < ports->open_count; i++)
		ports->list[i].exception.status = &status->ports[i];
	PUBLISH(status->cycles_per_s, rte_get_tsc_hz());
	if (!carries_writes(ports))
		PUBLISH(status->writes_reached_ms, 0);
	for (size_t lane = 0; lane < ports->map.lcores.count; lane++)
		assign_lane(ports, store, lane);
}

void port_stats_publish_closed(const struct port_map *map, const struct store *store,
			       enum port_state state, uint32_t mtu_bytes) {
	reset_status(map, store, state);
	PUBLISH(store->header->dataplane.ports[0].mtu_bytes, mtu_bytes);
	PUBLISH(store->header->dataplane.ports[0].closed_ms, store_now_ms(store));
}

bool port_stats_know_port(const struct port_map *map, const struct store *store) {
	return strncmp(store->header->dataplane.ports[0].name, map->ports[0].name,
		       STATUS_NAME_BYTES) == 0;
}

static void publish_polling(struct served_port *port, uint64_t now_ms, uint64_t total_cycles) {
	for (uint16_t queue = 0; queue < port->spec->queue_count; queue++) {
		struct queue_status *status = port->queue_status[queue];
		uint64_t polls = atomic_load_explicit(&status->polls, memory_order_relaxed);
		if (polls != port->polls_seen[queue])
			PUBLISH(status->polled_ms, now_ms);
		port->polls_seen[queue] = polls;
		PUBLISH(status->total_cycles, total_cycles);
	}
}

// Many drivers count drops only for a whole ethdev. That serves if it has just one queue.
static uint64_t drops_of_queue(const struct port *port, const struct rte_eth_stats *device,
			       uint16_t number) {
	if (port->queues[port->queue_count - 1].queue_id == 0)
		return device->imissed;
	return number < RTE_ETHDEV_QUEUE_STAT_CNTRS ? device->q_errors[number] : 0;
}

static void publish_drops(const struct served_port *port, struct port_status *status) {
	struct rte_eth_stats sum = {0};
	struct rte_eth_stats device = {0};
	for (uint16_t i = 0; i < port->dpdk.queue_count; i++) {
		const struct port_queue *queue = &port->dpdk.queues[i];
		if (queue->queue_id == 0) {
			if (rte_eth_stats_get(queue->port_id, &device) != 0)
				return;
			sum.imissed += device.imissed;
			sum.rx_nombuf += device.rx_nombuf;
			sum.ierrors += device.ierrors;
		}
		PUBLISH(port->queue_status[i]->nic_drops,
			drops_of_queue(&port->dpdk, &device, queue->queue_id));
	}
	PUBLISH(status->missed, sum.imissed);
	PUBLISH(status->no_buffer, sum.rx_nombuf);
	PUBLISH(status->errors, sum.ierrors);
}

// DPDK's AF_XDP driver reports every link as up, so the kernel is asked instead. The speed may take
// a call to the NIC's firmware, so it is asked for only as the link comes up.
static struct rte_eth_link link_of_interface(const char *name, const struct port_status *last) {
	struct rte_eth_link link = {.link_status = interface_is_running(name)};
	if (link.link_status == RTE_ETH_LINK_UP)
		link.link_speed = last->link_up ? last->speed_mbps : interface_speed_mbps(name);
	return link;
}

// True if the link is up.
static bool publish_link(struct served_port *port, struct port_status *status) {
	struct rte_eth_link link = {0};
	if (port->spec->kind == PORT_INTERFACE)
		link = link_of_interface(port->current_name, status);
	else
		rte_eth_link_get_nowait(port->dpdk.queues[0].port_id, &link);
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
	publish_drops(port, status);
	PUBLISH(status->mtu_bytes, port->mtu_bytes);
	bool has_addresses = publish_addresses(port, status);
	if (!port->spec->has_exception)
		return true;
	bool kernel_up = interface_is_running(port->current_name);
	PUBLISH(status->exception, kernel_up ? EXCEPTION_UP : EXCEPTION_DOWN);
	return link_up && kernel_up && has_addresses;
}

void port_stats_update(struct ports *ports, const struct store *store, bool control_is_silent) {
	struct dataplane_status *status = &store->header->dataplane;
	uint64_t now_ms = store_now_ms(store);
	bool writes_reach = carries_writes(ports) && !control_is_silent;
	for (size_t i = 0; i < ports->open_count; i++) {
		writes_reach &= publish_port(&ports->list[i], &status->ports[i]);
		publish_polling(&ports->list[i], now_ms, rte_rdtsc() - ports->stats_start_cycles);
	}
	if (writes_reach)
		PUBLISH(status->writes_reached_ms, now_ms);
}
