// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/topology/layout.h"

#include "common/base/span.h"
#include "common/net/path_mtu.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>

// The fill ring of an AF_XDP socket holds 2048 at all times, and so do a NIC's two rings.
#define FEWEST_BUFFERS 4096
#define ETHERNET_MTU_BYTES 1500
#define HEX "[0-9a-f]"

bool pci_name_read(const char *text, char name[STATUS_NAME_BYTES]) {
	int length = (int)strcspn(text, ",");
	snprintf(name, STATUS_NAME_BYTES, "%s%.*s", length == sizeof("00:00.0") - 1 ? "0000:" : "",
		 length, text);
	for (char *letter = name; *letter != '\0'; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return fnmatch(HEX HEX HEX HEX ":" HEX HEX ":" HEX HEX ".[0-7]", name, 0) == 0;
}

bool pci_is_bifurcated(const struct host *host, const char *name) {
	return strcmp(host_read_link(host, "/sys/bus/pci/devices/%s/driver", name).text,
		      "mlx5_core") == 0;
}

static const char *find_interface_fault(const struct polling_settings *settings) {
	if (settings->pci.count + settings->vdevs.count > 0)
		return "--interface cannot be mixed with --pci or --vdev; give one kind of port";
	if (settings->vlan != 0 || settings->mtu_bytes != ETHERNET_MTU_BYTES ||
	    settings->routes.count > 0)
		return "the kernel keeps an --interface, so give it its VLAN, MTU and routes with "
		       "ip(8), and leave out --vlan, --mtu and --route";
	return settings->packet_buffers < FEWEST_BUFFERS
		       ? "AF_XDP needs --packet-buffers 4096 or more"
		       : NULL;
}

static const char *find_fault(const struct polling_settings *settings) {
	size_t port_count = settings->pci.count + settings->vdevs.count;
	if (settings->cores == NULL && settings->map.count == 0)
		return "--cores is missing; name a CPU for each queue, as in --cores 2-3";
	if (settings->interface != NULL)
		return find_interface_fault(settings);
	if (port_count == 0 && settings->eal.count == 0)
		return "no port is named; give --interface, --pci or --vdev";
	if (port_count > PORT_LIMIT)
		return "name 8 ports at most";
	if (settings->addresses.count == 0)
		return "--address is missing; without --interface, give one as in 10.0.0.1/24";
	if (port_count > 1 && settings->addresses.count != port_count)
		return "give --address once for each port, in the order of the ports";
	if (settings->pci.count > 0 && settings->packet_buffers < FEWEST_BUFFERS)
		return "a NIC's rings need --packet-buffers 4096 or more";
	return NULL;
}

static struct layout_port *add_port(struct layout *layout, enum port_kind kind, const char *device,
				    int node) {
	layout->map.ports[layout->map.port_count].node = node;
	struct layout_port *port = &layout->ports[layout->map.port_count++];
	*port = (struct layout_port){.kind = kind, .device = device};
	const char *name = device != NULL ? device : "eal";
	snprintf(port->name, sizeof(port->name), "%.*s", (int)strcspn(name, ","), name);
	return port;
}

static int add_pci(struct layout *layout, const struct host *host, const char *device,
		   struct error *error) {
	char name[STATUS_NAME_BYTES];
	if (!pci_name_read(device, name))
		return error_set(
			error, -EINVAL,
			"'%s' is not a PCI address, such as 0000:3b:00.0; see: memlane plan",
			device);
	struct layout_port *port =
		add_port(layout, pci_is_bifurcated(host, name) ? PORT_BIFURCATED : PORT_PCI, device,
			 host_node_of(host, "bus/pci/devices", name));
	memcpy(port->name, name, sizeof(name));
	return 0;
}

static int add_ports(struct layout *layout, const struct polling_settings *settings,
		     const struct config *config, const struct host *host, struct error *error) {
	if (settings->interface != NULL)
		add_port(layout, PORT_INTERFACE, settings->interface,
			 host_node_of_interface(host, settings->interface));
	for (size_t i = 0; i < settings->pci.count; i++)
		if (add_pci(layout, host, settings->pci.values[i], error) < 0)
			return config_blame_value(config, settings->pci.values[i], error);
	for (size_t i = 0; i < settings->vdevs.count; i++) {
		const char *device = settings->vdevs.values[i];
		if (span_starts_with(span_of(device), SPAN("net_bonding")))
			return error_set(
				error, -ENOTSUP,
				"%s is a bond, which memlane does not drive; name each "
				"member as a port with an address of its own",
				add_port(layout, PORT_VIRTUAL, device, NODE_UNKNOWN)->name);
		add_port(layout, PORT_VIRTUAL, device, NODE_UNKNOWN);
	}
	if (layout->map.port_count == 0)
		add_port(layout, PORT_VIRTUAL, NULL, NODE_UNKNOWN);
	return 0;
}

static int check_distinct(const struct layout *layout, struct error *error) {
	for (size_t later = 1; later < layout->map.port_count; later++)
		for (size_t earlier = 0; earlier < later; earlier++)
			if (strcmp(layout->ports[earlier].name, layout->ports[later].name) == 0)
				return error_set(error, -EINVAL, "%s is named twice; name it once",
						 layout->ports[later].name);
	return 0;
}

static bool needs_exception(const struct layout_port *port, uint64_t choice) {
	return choice != EXCEPTION_OFF &&
	       (port->kind == PORT_PCI || (port->kind == PORT_VIRTUAL && choice != EXCEPTION_AUTO));
}

static int check_route(const char *route, struct error *error) {
	char target[64];
	char router[64];
	char rest;
	struct network_list networks = {0};
	if (sscanf(route, "%63s via %63s %c", target, router, &rest) != 2)
		return error_set(error, -EINVAL,
				 "'%s' is not a route, such as 10.8.0.0/16 via 10.0.0.254", route);
	int status =
		strcmp(target, "default") != 0 ? network_list_parse(&networks, target, error) : 0;
	return status < 0 ? status : network_list_parse(&networks, router, error);
}

static int check_mtu(const struct network_list *addresses, uint64_t mtu_bytes,
		     struct error *error) {
	for (size_t i = 0; i < addresses->count && mtu_bytes < IPV6_LEAST_MTU_BYTES; i++)
		if (!address_is_ipv4(&addresses->networks[i].address))
			return error_set(error, -EINVAL,
					 "IPv6 needs --mtu %d or more; raise it, or leave out %s",
					 IPV6_LEAST_MTU_BYTES,
					 address_format(&addresses->networks[i].address).text);
	return 0;
}

static int read_networks(struct layout *layout, const struct polling_settings *settings,
			 const struct config *config, struct error *error) {
	for (size_t i = 0; i < settings->addresses.count; i++) {
		struct layout_port *port = &layout->ports[layout->map.port_count > 1 ? i : 0];
		const char *text = settings->addresses.values[i];
		int status = port_is_pci(port)
				     ? network_list_parse_with_bits(&port->addresses, text, error)
				     : network_list_parse(&port->addresses, text, error);
		if (status < 0 || check_mtu(&port->addresses, settings->mtu_bytes, error) < 0)
			return config_blame_value(config, text, error);
	}
	for (size_t i = 0; i < settings->routes.count; i++)
		if (check_route(settings->routes.values[i], error) < 0)
			return config_blame_value(config, settings->routes.values[i], error);
	return 0;
}

int layout_resolve(struct layout *layout, const struct polling_settings *settings,
		   const struct config *config, const struct host *host, struct error *error) {
	const char *fault = find_fault(settings);
	if (fault != NULL)
		return error_set(error, -EINVAL, "%s", fault);
	struct queue_map *map = &layout->map;
	map->port_count = 0;
	int status = add_ports(layout, settings, config, host, error);
	if (status == 0)
		status = check_distinct(layout, error);
	for (size_t i = 0; i < map->port_count; i++)
		layout->ports[i].has_exception =
			needs_exception(&layout->ports[i], settings->exception);
	if (status == 0)
		status = read_networks(layout, settings, config, error);
	return status < 0 ? status : queue_map_place(map, settings, config, host, error);
}

void layout_print(const struct layout *layout, FILE *stream) {
	for (size_t i = 0; i < layout->map.port_count; i++) {
		const struct port_map *port = &layout->map.ports[i];
		fprintf(stream, "port %zu is %s", i, layout->ports[i].name);
		if (port->node != NODE_UNKNOWN)
			fprintf(stream, " on node %d", port->node);
		for (unsigned queue = 0; queue < port->queue_count; queue++)
			fprintf(stream, "%s%zu:%u@%u", queue == 0 ? "; map = " : ", ", i, queue,
				port->cpus[queue]);
		fputc('\n', stream);
	}
}
