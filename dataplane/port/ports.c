// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/ports.h"

#include "common/base/log.h"
#include "common/topology/interface.h"

int ports_adapt_to_interface(struct ports *ports, struct error *error) {
	const struct port_spec *spec = &ports->map.ports[0];
	unsigned queue_count = interface_read(spec->device).queue_count;
	int status = interface_check(spec->device, queue_count, &(struct network_list){0}, error);
	if (status < 0 || queue_count == spec->queue_count)
		return status;
	struct port_map resized = ports->map;
	status = port_map_resize(&resized, queue_count, &ports->host, error);
	if (status < 0)
		return status;
	log_warning("the settings ask for %u of %s's queues, and it has %u; polling those",
		    spec->queue_count, spec->device, queue_count);
	ports->map = resized;
	return 0;
}

static int check_port(struct served_port *port, struct port_spec *spec, const struct host *host,
		      struct error *error) {
	port->spec = spec;
	if (spec->kind != PORT_INTERFACE) {
		port->networks = spec->addresses;
		return port_is_pci(spec) ? pci_check_driver(host, spec->name, error) : 0;
	}
	int status = interface_check(spec->device, spec->queue_count, &port->networks, error);
	port->takes_new_addresses = spec->addresses.count == 0;
	if (port->takes_new_addresses)
		spec->addresses = port->networks;
	return status < 0 ? status : interface_check_af_xdp(error);
}

int ports_check(struct ports *ports, struct error *error) {
	int status = 0;
	for (size_t i = 0; i < ports->map.port_count && status == 0; i++)
		status = check_port(&ports->list[i], &ports->map.ports[i], &ports->host, error);
	// The operator's own arguments for EAL may have it take its memory from elsewhere.
	if (ports->settings->eal.count > 0)
		return status;
	for (int node = 0; node < ports->host.node_limit && status == 0; node++) {
		struct huge_page_need need = {
			.dpdk_bytes = port_map_huge_page_bytes(&ports->map, ports->settings, node)};
		status = host_check_huge_pages(&ports->host, node, need, error);
	}
	return status;
}

static int start_dpdk(const struct port_map *map, const struct dataplane_settings *settings,
		      struct error *error) {
	struct eal_conf conf = {
		.workers = map->lcores,
		.pci_devices = settings->pci.values,
		.pci_count = settings->pci.count,
		.arguments = (char **)settings->eal.values,
		.argument_count = settings->eal.count,
	};
	for (size_t i = 0; i < map->port_count; i++)
		conf.mbuf_count += port_mbuf_count(&map->ports[i], settings);
	// eal_start() sets a page aside for each mbuf, and one for jumbo frames takes several.
	conf.mbuf_count *= howmany(mbuf_data_room_bytes(settings->mtu_bytes), 3 * KIBIBYTE);
	return eal_start(&conf, error);
}

static struct port_conf port_conf_of(const struct ports *ports, const struct port_spec *spec) {
	return (struct port_conf){
		.interface = spec->kind == PORT_INTERFACE ? spec->device : NULL,
		.vdev = spec->kind == PORT_VIRTUAL ? spec->device : NULL,
		.pci = port_is_pci(spec) ? spec->name : NULL,
		.bifurcated = spec->kind == PORT_BIFURCATED,
		.offloads = port_is_pci(spec) && !ports->settings->software_checksums,
		.queue_count = spec->queue_count,
		.mbuf_count = (unsigned)ports->settings->packet_buffers,
		.mtu_bytes = (uint16_t)ports->settings->mtu_bytes,
		.vlan = (uint16_t)ports->settings->vlan,
		.addresses = &spec->addresses,
		.first_udp_port = ports->first_udp_port,
		.last_udp_port = ports->last_udp_port,
	};
}

static int open_port(struct ports *ports, size_t position, struct error *error) {
	struct served_port *port = &ports->list[position];
	struct port_conf conf = port_conf_of(ports, port->spec);
	port->addresses = port->spec->addresses;
	port->interface = conf.interface;
	port->interface_index = conf.interface != NULL ? if_nametoindex(conf.interface) : 0;
	int status = port_open(&port->dpdk, &conf, error);
	if (status < 0)
		return status;
	ports->open_count++;
	if (conf.pci != NULL)
		log_info("UDP checksums on %s are checked by %s and made by %s", conf.pci,
			 port->dpdk.rx_checksum_offload ? "the NIC" : "software",
			 port->dpdk.tx_checksum_offload ? "the NIC" : "software");
	if (!port->spec->has_exception)
		return 0;
	status = exception_open(&port->exception, ports->settings, port->spec, position,
				&port->dpdk, error);
	port->interface = port->exception.interface;
	port->interface_index = if_nametoindex(port->interface);
	return status;
}

int ports_open(struct ports *ports, struct error *error) {
	int status = start_dpdk(&ports->map, ports->settings, error);
	for (size_t i = 0; i < ports->map.port_count && status == 0; i++)
		status = open_port(ports, i, error);
	for (size_t i = 0; i < ports->map.route_count && status == 0; i++)
		status = netlink_add_route(&ports->map.routes[i], error);
	return status;
}

void ports_close(struct ports *ports) {
	while (ports->open_count > 0)
		port_close(&ports->list[--ports->open_count].dpdk);
}
