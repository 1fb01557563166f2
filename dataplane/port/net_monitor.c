// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/net_monitor.h"

#include "common/base/clock.h"
#include "common/topology/interface.h"

#include <errno.h>

// The kernel sends no event when it learns a path's MTU from a router, so its routes are polled.
// The pause is this many times as long as one reading, so that a large table costs 1% of a CPU.
#define ROUTE_PAUSE_FACTOR 100

// An interface's AF_XDP sockets are dead once it has been removed, even if it is back by now under
// the same name and index. Only the event tells of that.
static void note_removal(void *context, unsigned index) {
	struct ports *ports = context;
	for (size_t i = 0; i < ports->open_count; i++)
		ports->list[i].was_removed |= ports->list[i].interface_index == index;
}

// Says why the port can no longer be served, or returns NULL.
static const char *find_loss(const struct served_port *port, const struct interface_state *now) {
	unsigned named_index = if_nametoindex(port->interface);
	if (now->index != port->interface_index)
		return "was deleted, or has left this network namespace";
	if (named_index != 0 && named_index != port->interface_index)
		return "now names another interface";
	if (memcmp(&now->mac, &port->dpdk.mac, sizeof(now->mac)) != 0)
		return "has a new MAC address";
	if (!port_is_af_xdp(&port->dpdk))
		return NULL;
	if (now->queue_count != port->dpdk.queue_count)
		return "has a new number of queues";
	return xdp_is_detached(&port->dpdk.xdp) ? "has lost our XDP program" : NULL;
}

// Finds the interface by its index, since our sockets and XDP program survive a rename.
static struct interface_state read_interface(struct served_port *port) {
	char name[IFNAMSIZ] = "";
	if (port->was_removed || if_indextoname(port->interface_index, name) == NULL)
		return (struct interface_state){0};
	if (strcmp(name, port->current_name) != 0 && strcmp(name, port->interface) != 0)
		log_warning("%s is now named %s; it is still served, but the next start will look "
			    "for %s",
			    port->interface, name, port->interface);
	memcpy(port->current_name, name, sizeof(name));
	return interface_read(name);
}

// Returns 1 if the link's MTU has changed. `mtu_bytes` is --mtu.
static int update_link(struct served_port *port, uint32_t mtu_bytes, struct error *error) {
	if (port->interface != NULL) {
		struct interface_state now = read_interface(port);
		const char *loss = find_loss(port, &now);
		if (loss != NULL)
			return error_set(error, -ENODEV, "%s %s; the data plane must start again",
					 port->interface, loss);
		mtu_bytes =
			port_is_af_xdp(&port->dpdk) ? now.mtu_bytes : MIN(now.mtu_bytes, mtu_bytes);
	}
	if (mtu_bytes == port->mtu_bytes)
		return 0;
	if (port->mtu_bytes != 0 || mtu_bytes < AMPLE_MTU_BYTES)
		log_info("the MTU of %s is %u%s", port->spec->name, mtu_bytes,
			 mtu_bytes < AMPLE_MTU_BYTES ? "; longer replies leave as IP fragments"
						     : "");
	port->mtu_bytes = mtu_bytes;
	return 1;
}

// What one reading of the kernel's addresses finds for a port.
struct address_search {
	const struct served_port *port;
	const struct control_settings *control;
	struct network_list addresses;
	struct network_list networks;
};

// A port takes the addresses of its spec, on whichever interface the kernel has them. If the
// settings name none, it also takes its interface's new ones, since an interface that is being set
// up again may get some of its addresses only after we have started.
static void consider_address(void *context, const struct network *network, uint32_t index) {
	struct address_search *search = context;
	const struct served_port *port = search->port;
	bool on_interface = port_is_af_xdp(&port->dpdk) && index == port->interface_index;
	bool may_be_new = on_interface && port->takes_new_addresses &&
			  !IN6_IS_ADDR_LINKLOCAL(&network->address) &&
			  control_settings_listen_at(search->control, &network->address);
	if (!may_be_new && !network_list_has_address(&port->spec->addresses, &network->address))
		return;
	struct error ignored;
	network_list_add(&search->addresses, *network, &ignored);
	if (on_interface)
		network_list_add(&search->networks, *network, &ignored);
}

// Whether clients send their deletes to this port's addresses.
static bool receives_deletes(const struct port_spec *spec, bool separate_tcp) {
	return spec->kind == PORT_INTERFACE ||
	       (!separate_tcp && (spec->has_exception || spec->kind == PORT_BIFURCATED));
}

// Logs each address of `list` that `other` lacks, and returns whether there is one.
static bool log_difference(const struct network_list *list, const struct network_list *other,
			   bool gone) {
	bool any = false;
	for (const struct network *network = list->networks; network < list->networks + list->count;
	     network++) {
		if (network_list_has_address(other, &network->address))
			continue;
		any = true;
		if (gone)
			log_warning(
				"this host lacks the address %s, so no delete can reach it; not "
				"answering there",
				address_format(&network->address).text);
		else
			log_info("this host has the address %s; answering there",
				 address_format(&network->address).text);
	}
	return any;
}

// True if the port's addresses or networks have changed.
static bool update_addresses(struct net_monitor *monitor, struct served_port *port,
			     const struct control_settings *control) {
	struct address_search search = {port, control, .networks = port->networks};
	if (netlink_visit_addresses(consider_address, &search) < 0) {
		monitor->addresses_are_current = false;
		return false;
	}
	bool changed = search.networks.count != port->networks.count;
	changed |= log_difference(&port->addresses, &search.addresses, true);
	changed |= log_difference(&search.addresses, &port->addresses, false);
	int status = 0;
	if (port_is_af_xdp(&port->dpdk))
		status = xdp_change_addresses(&port->dpdk.xdp, &port->addresses, &search.addresses);
	// Before Linux 5.19 that takes the privileges which we have dropped. The program then keeps
	// the addresses that it started with.
	if (status < 0)
		log_warning("cannot tell the XDP program of %s of a new address: %s",
			    port->spec->name, strerror(-status));
	port->addresses = search.addresses;
	port->networks = search.networks;
	return changed;
}

static void add_path(void *mtus, const struct network *network, uint32_t mtu_bytes) {
	path_mtus_add(mtus, network, mtu_bytes);
}

// True if the MTU to some client has changed.
static bool update_path_mtus(struct net_monitor *monitor, struct served_port *port) {
	struct path_mtus mtus;
	path_mtus_init(&mtus, port->mtu_bytes, &port->networks);
	// A failure is ignored. Part of the list is better than the old one, which may have been
	// made for another link MTU.
	netlink_visit_route_mtus(add_path, &mtus);
	if (memcmp(&mtus, &port->path_mtus, sizeof(mtus)) == 0)
		return false;
	if (mtus.least_bytes < mtus.link_bytes && mtus.least_bytes != port->path_mtus.least_bytes &&
	    log_limit_allows(&monitor->path_log_limit))
		log_info("a path to clients has an MTU of %u; longer replies on it leave as IP "
			 "fragments; see: ip route show cache",
			 mtus.least_bytes);
	port->path_mtus = mtus;
	return true;
}

int net_monitor_update(struct net_monitor *monitor, struct ports *ports,
		       const struct control_settings *control, struct error *error) {
	bool read_addresses = netlink_read_events(monitor->events, note_removal, ports) ||
			      !monitor->addresses_are_current;
	monitor->addresses_are_current = true;
	bool changed = false;
	for (struct served_port *port = ports->list; port < ports->list + ports->open_count;
	     port++) {
		int status = update_link(port, (uint32_t)ports->settings->mtu_bytes, error);
		if (status < 0)
			return status;
		changed |= status > 0;
		if (read_addresses && receives_deletes(port->spec, ports->settings->separate_tcp))
			changed |= update_addresses(monitor, port, control);
	}
	uint64_t now_ns = clock_steady_ns();
	if (!changed && now_ns < monitor->routes_due_ns)
		return 0;
	// The reading is timed in CPU time, so that being preempted does not lengthen the pause.
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	for (size_t i = 0; i < ports->open_count; i++)
		changed |= update_path_mtus(monitor, &ports->list[i]);
	uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	monitor->routes_due_ns = now_ns + ROUTE_PAUSE_FACTOR * cost_ns;
	return changed;
}
