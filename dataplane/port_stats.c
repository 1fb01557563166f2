// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port_stats.h"

#include "common/topology/interface.h"

#define PUBLISH(field, value) atomic_store_explicit(&(field), (value), memory_order_relaxed)

static void describe_ports(const struct layout *layout, const struct store *store,
			   enum port_state state) {
	struct dataplane_status *status = &store->header->dataplane;
	for (size_t lane = 0; lane < store->geometry.lane_count; lane++)
		memset(store->lanes[lane].queues, 0, sizeof(store->lanes[lane].queues));
	for (size_t i = 0; i < layout->map.port_count; i++) {
		struct port_status port = {.node = (int16_t)layout->map.ports[i].node,
					   .state = (uint8_t)state};
		memcpy(port.name, layout->ports[i].name, STATUS_NAME_BYTES);
		memcpy(&status->ports[i], &port, sizeof(port));
	}
	PUBLISH(status->port_count, (uint32_t)layout->map.port_count);
}

static void describe_queues(const struct lookout *lookout, const struct store *store,
			    const struct host *host) {
	for (size_t lane = 0; lane < lookout->crew->lcore_count; lane++) {
		const struct lcore *lcore = &lookout->crew->lcores[lane];
		unsigned cpu = lookout->harbor->layout.map.lcores.cpus[lane];
		for (size_t i = 0; i < lcore->duty_count; i++) {
			struct queue_status *status = &store->lanes[lane].queues[i];
			PUBLISH(status->port, lcore->duties[i].port);
			PUBLISH(status->queue, lcore->duties[i].number);
			PUBLISH(status->cpu, (uint16_t)cpu);
			PUBLISH(status->node, (int16_t)host->cpus[cpu].node);
			PUBLISH(status->answered_ms, MAX(store_now_ms(store), 1));
			PUBLISH(status->polled_ms, MAX(store_now_ms(store), 1));
		}
	}
}

void lookout_start(struct lookout *lookout, const struct store *store, const struct host *host) {
	const struct layout *layout = &lookout->harbor->layout;
	struct dataplane_status *status = &store->header->dataplane;
	lookout->start_cycles = rte_rdtsc();
	memset(lookout->polls_seen, 0, sizeof(lookout->polls_seen));
	describe_ports(layout, store, PORT_STATE_OPEN);
	for (size_t i = 0; i < layout->map.port_count; i++)
		lookout->harbor->berths[i].exception.status = &status->ports[i];
	PUBLISH(status->cycles_per_s, rte_get_tsc_hz());
	if (!lookout->carries_writes)
		PUBLISH(status->writes_reached_ms, 0);
	describe_queues(lookout, store, host);
}

void lookout_publish_closed(const struct layout *layout, const struct store *store,
			    enum port_state state, uint32_t mtu_bytes) {
	describe_ports(layout, store, state);
	PUBLISH(store->header->dataplane.ports[0].mtu_bytes, mtu_bytes);
	PUBLISH(store->header->dataplane.ports[0].closed_ms, store_now_ms(store));
}

bool lookout_knows_interface(const struct layout *layout, const struct store *store) {
	return strncmp(store->header->dataplane.ports[0].name, layout->ports[0].name,
		       STATUS_NAME_BYTES) == 0;
}

static void publish_queues(struct lookout *lookout, const struct store *store, uint64_t now_ms) {
	for (size_t lane = 0; lane < lookout->crew->lcore_count; lane++) {
		for (size_t i = 0; i < lookout->crew->lcores[lane].duty_count; i++) {
			struct queue_status *status = &store->lanes[lane].queues[i];
			uint64_t polls = atomic_load_explicit(&status->polls, memory_order_relaxed);
			if (polls != lookout->polls_seen[lane][i])
				PUBLISH(status->polled_ms, now_ms);
			lookout->polls_seen[lane][i] = polls;
			const struct duty *duty = &lookout->crew->lcores[lane].duties[i];
			PUBLISH(status->nic_drops, lookout->nic_drops[duty->port][duty->number]);
			PUBLISH(status->total_cycles, rte_rdtsc() - lookout->start_cycles);
		}
	}
}

// Many drivers count only for the device, which tells of a queue if it has no other.
static uint64_t drops_of_queue(const struct port *port, const struct rte_eth_stats *device,
			       uint16_t number) {
	if (port->queues[port->queue_count - 1].number == 0)
		return device->imissed;
	return number < RTE_ETHDEV_QUEUE_STAT_CNTRS ? device->q_errors[number] : 0;
}

static void publish_drops(const struct port *port, uint64_t *queue_drops,
			  struct port_status *status) {
	struct rte_eth_stats sum = {0};
	struct rte_eth_stats device = {0};
	for (uint16_t i = 0; i < port->queue_count; i++) {
		const struct port_queue *queue = &port->queues[i];
		if (queue->number == 0) {
			if (rte_eth_stats_get(queue->device, &device) != 0)
				return;
			sum.imissed += device.imissed;
			sum.rx_nombuf += device.rx_nombuf;
			sum.ierrors += device.ierrors;
		}
		queue_drops[i] = drops_of_queue(port, &device, queue->number);
	}
	PUBLISH(status->missed, sum.imissed);
	PUBLISH(status->no_buffer, sum.rx_nombuf);
	PUBLISH(status->errors, sum.ierrors);
}

// AF_XDP's driver calls every link up, so there the kernel is asked. The speed may take a call to
// the NIC's firmware, so it is asked for only as the link comes up.
static struct rte_eth_link link_of_interface(const char *name, const struct port_status *last) {
	struct rte_eth_link link = {.link_status = interface_is_running(name)};
	if (link.link_status == RTE_ETH_LINK_UP)
		link.link_speed = last->link_up ? last->speed_mbps : interface_speed_mbps(name);
	return link;
}

static bool publish_link(struct lookout *lookout, size_t position, struct port_status *status) {
	const struct layout_port *port = &lookout->harbor->layout.ports[position];
	struct rte_eth_link link = {0};
	if (port->kind == PORT_INTERFACE)
		link = link_of_interface(lookout->harbor->berths[position].current_name, status);
	else
		rte_eth_link_get_nowait(lookout->harbor->berths[position].port.queues[0].device,
					&link);
	bool down = link.link_status == RTE_ETH_LINK_DOWN;
	if (down && !lookout->links_down[position])
		log_warning("the link of %s is down", port->name);
	if (!down && lookout->links_down[position])
		log_info("the link of %s is up", port->name);
	lookout->links_down[position] = down;
	PUBLISH(status->link_up, !down);
	PUBLISH(status->speed_mbps,
		link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN ? link.link_speed : 0);
	return !down;
}

// True if none is missing.
static bool publish_addresses(const struct network_list *wanted, const struct network_list *served,
			      struct port_status *status) {
	uint16_t missing_count = 0;
	for (size_t i = 0; i < wanted->count; i++)
		if (!network_list_has_address(served, &wanted->networks[i].address) &&
		    missing_count++ == 0)
			status->first_missing = wanted->networks[i].address;
	PUBLISH(status->missing_count, missing_count);
	return missing_count == 0;
}

// True unless the port should carry writes and cannot.
static bool publish_port(struct lookout *lookout, size_t position, struct port_status *status) {
	const struct berth *berth = &lookout->harbor->berths[position];
	bool link_up = publish_link(lookout, position, status);
	publish_drops(&berth->port, lookout->nic_drops[position], status);
	PUBLISH(status->mtu_bytes, berth->mtu_bytes);
	bool has_addresses = publish_addresses(&lookout->harbor->layout.ports[position].addresses,
					       &berth->served, status);
	if (berth->border.exception == NULL)
		return true;
	bool kernel_up = interface_is_running(berth->current_name);
	PUBLISH(status->exception, kernel_up ? EXCEPTION_UP : EXCEPTION_DOWN);
	return link_up && kernel_up && has_addresses;
}

void lookout_tick(struct lookout *lookout, const struct store *store, bool control_is_silent) {
	struct dataplane_status *status = &store->header->dataplane;
	uint64_t now_ms = store_now_ms(store);
	bool writes_reach = lookout->carries_writes && !control_is_silent;
	for (size_t i = 0; i < lookout->harbor->layout.map.port_count; i++)
		writes_reach &= publish_port(lookout, i, &status->ports[i]);
	if (writes_reach)
		PUBLISH(status->writes_reached_ms, now_ms);
	publish_queues(lookout, store, now_ms);
}
