// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "ports.h"

#include "common/topology/interface.h"
#include "common/topology/ip.h"
#include "common/topology/readiness.h"

#include <errno.h>

static int survey_port(struct harbor *harbor, size_t position, const struct host *host,
		       struct error *error) {
	struct layout_port *port = &harbor->layout.ports[position];
	struct network_list *own = &harbor->berths[position].own;
	if (port->kind != PORT_INTERFACE) {
		*own = port->addresses;
		return port_is_pci(port) ? readiness_check_driver(host, port, error) : 0;
	}
	int status = interface_survey(port->device, harbor->layout.map.ports[position].queue_count,
				      own, error);
	harbor->berths[position].takes_new_addresses = port->addresses.count == 0;
	if (port->addresses.count == 0)
		port->addresses = *own;
	return status < 0 ? status : interface_check_rights(error);
}

int harbor_fit_interface(struct harbor *harbor, const struct host *host, struct error *error) {
	const char *name = harbor->layout.ports[0].device;
	unsigned queue_count = interface_read(name).queue_count;
	struct queue_map map = harbor->layout.map;
	int status = interface_survey(name, queue_count, &(struct network_list){0}, error);
	if (status < 0 || queue_count == map.ports[0].queue_count)
		return status;
	status = queue_map_resize(&map, 0, queue_count, host, error);
	if (status < 0)
		return status;
	log_warning("the settings ask for %u of %s's queues, and it has %u; polling those",
		    harbor->layout.map.ports[0].queue_count, name, queue_count);
	harbor->layout.map = map;
	return 0;
}

int harbor_survey(struct harbor *harbor, const struct dataplane_settings *settings,
		  const struct host *host, struct error *error) {
	int status = 0;
	for (size_t i = 0; i < harbor->layout.map.port_count && status == 0; i++)
		status = survey_port(harbor, i, host, error);
	// EAL's own arguments may find memory elsewhere.
	for (int node = 0;
	     node < host->node_limit && status == 0 && settings->polling.eal.count == 0; node++) {
		struct huge_page_need need = {.buffer_bytes = readiness_buffer_bytes(
						      &harbor->layout, &settings->polling, node)};
		status = readiness_check_huge_pages(host, node, need, error);
	}
	return status;
}

static int start_dpdk(const struct layout *layout, const struct polling_settings *settings,
		      struct error *error) {
	struct eal_plan plan = {
		.workers = layout->map.lcores,
		.pci_devices = settings->pci.values,
		.pci_count = settings->pci.count,
		.arguments = (char **)settings->eal.values,
		.argument_count = settings->eal.count,
	};
	for (size_t i = 0; i < layout->map.port_count; i++)
		plan.mbuf_count += layout->map.ports[i].queue_count * settings->packet_buffers +
				   (layout->ports[i].has_exception ? EXCEPTION_MBUFS : 0);
	// Jumbo frames take several pages each.
	plan.mbuf_count *= howmany(frame_room_bytes(settings->mtu_bytes), 3 * KIBIBYTE);
	return eal_start(&plan, error);
}

static struct port_plan plan_port(const struct layout *layout, size_t position,
				  const struct dataplane_settings *settings) {
	const struct layout_port *port = &layout->ports[position];
	return (struct port_plan){
		.interface = port->kind == PORT_INTERFACE ? port->device : NULL,
		.vdev = port->kind == PORT_VIRTUAL ? port->device : NULL,
		.pci = port_is_pci(port) ? port->name : NULL,
		.bifurcated = port->kind == PORT_BIFURCATED,
		.offloads = port_is_pci(port) && !settings->polling.software_checksums,
		.queue_count = layout->map.ports[position].queue_count,
		.mbuf_count = (unsigned)settings->polling.packet_buffers,
		.mtu_bytes = (uint16_t)settings->polling.mtu_bytes,
		.vlan = (uint16_t)settings->polling.vlan,
		.addresses = &port->addresses,
		.first_udp_port = settings->first_udp_port,
		.last_udp_port = settings->last_udp_port,
	};
}

static int open_berth(struct harbor *harbor, size_t position,
		      const struct dataplane_settings *settings, struct error *error) {
	struct berth *berth = &harbor->berths[position];
	struct port_plan plan = plan_port(&harbor->layout, position, settings);
	berth->served = harbor->layout.ports[position].addresses;
	berth->interface = plan.interface;
	berth->interface_index = plan.interface != NULL ? if_nametoindex(plan.interface) : 0;
	int status = port_open(&berth->port, &plan, error);
	if (status < 0)
		return status;
	harbor->open_count++;
	bool has_exception = harbor->layout.ports[position].has_exception;
	berth->has_border = plan.pci != NULL || plan.vlan != 0 || has_exception;
	berth->border = (struct border){
		.exception = has_exception ? &berth->exception : NULL,
		.vlan = plan.vlan,
		.first_udp_port = plan.first_udp_port,
		.last_udp_port = plan.last_udp_port,
		.finishes_checksums = berth->port.finishes_checksums,
	};
	if (plan.pci != NULL)
		log_info("UDP checksums on %s are checked by %s and made by %s", plan.pci,
			 berth->port.verifies_checksums ? "the NIC" : "software",
			 berth->port.finishes_checksums ? "the NIC" : "software");
	if (!has_exception)
		return 0;
	status = exception_open(&berth->exception, &settings->polling, &harbor->layout, position,
				&berth->port, error);
	berth->interface = berth->exception.name;
	berth->interface_index = if_nametoindex(berth->interface);
	return status;
}

int harbor_open(struct harbor *harbor, const struct dataplane_settings *settings,
		struct error *error) {
	const struct option_list *routes = &settings->polling.routes;
	int status = start_dpdk(&harbor->layout, &settings->polling, error);
	for (size_t i = 0; i < harbor->layout.map.port_count && status == 0; i++)
		status = open_berth(harbor, i, settings, error);
	for (size_t i = 0; i < routes->count && status == 0; i++)
		status = run_ip(error, "route replace %s", routes->values[i]);
	return status;
}

void harbor_close(struct harbor *harbor) {
	while (harbor->open_count > 0)
		port_close(&harbor->berths[--harbor->open_count].port);
}

struct udp_service *services_create(const struct harbor *harbor,
				    const struct dataplane_settings *settings,
				    struct throttle *throttle, struct error *error) {
	size_t count = MAX(harbor->layout.map.port_count, 1);
	struct udp_service *services = calloc(count, sizeof(*services));
	if (services == NULL) {
		error_describe(error, "out of memory");
		return NULL;
	}
	struct udp_settings udp = settings->shared.udp;
	if (throttle != NULL)
		udp.source_limit_bytes = 0;
	for (size_t i = 0; i < count; i++) {
		struct udp_service *service = &services[i];
		if (udp_acl_init(&service->acl, &udp, &harbor->berths[i].own, error) < 0) {
			services_destroy(services);
			return NULL;
		}
		udp.source_limit_bytes = 0;
		service->addresses = harbor->berths[i].served;
		service->mtus = harbor->berths[i].mtus;
		service->port = htons(settings->first_udp_port);
		service->extra_ports = settings->last_udp_port - settings->first_udp_port;
		service->silence_limit_ms = settings->polling.silence_limit_s * 1000;
		service->nic_sums_replies = harbor->berths[i].port.finishes_checksums;
		memcpy(&service->mac, &harbor->berths[i].port.mac, sizeof(service->mac));
	}
	for (size_t i = 0; i < count; i++)
		services[i].acl.throttle = throttle != NULL ? throttle : services[0].acl.throttle;
	return services;
}

void services_destroy(struct udp_service *services) {
	if (services != NULL)
		udp_acl_free(&services[0].acl);
	free(services);
}
