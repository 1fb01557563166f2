// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "netwatch.h"

#include <errno.h>

// The kernel announces no MTU that it learns from a router, so its routes are read again and again.
// The pause is this many times as long as the reading, which bounds the cost of a large table.
#define ROUTE_PAUSE_FACTOR 100

int netwatch_open(struct netwatch *watch, struct harbor *harbor,
		  const struct polling_settings *settings, struct error *error) {
	*watch = (struct netwatch){.harbor = harbor,
				   .separate_tcp = settings->separate_tcp,
				   .mtu_bytes = (uint32_t)settings->mtu_bytes};
	return netlink_subscribe(&watch->events, error);
}

// Its AF_XDP sockets are dead even if it is back by now, under the same name and index.
static void note_removal(void *context, unsigned index) {
	struct netwatch *watch = context;
	for (size_t i = 0; i < watch->harbor->open_count; i++)
		watch->removed[i] |= watch->harbor->berths[i].interface_index == index;
}

static const char *find_loss(const struct berth *berth, const struct interface_state *now) {
	unsigned named_index = if_nametoindex(berth->interface);
	if (now->index != berth->interface_index)
		return "was deleted, or has left this network namespace";
	if (named_index != 0 && named_index != berth->interface_index)
		return "now names another interface";
	if (memcmp(&now->mac, &berth->port.mac, sizeof(now->mac)) != 0)
		return "has a new MAC address";
	if (berth->port.xdp.link < 0)
		return NULL;
	if (now->queue_count != berth->port.queue_count)
		return "has a new number of queues";
	return xdp_is_detached(&berth->port.xdp) ? "has lost our XDP program" : NULL;
}

// Our sockets and our XDP program stay with an interface that is renamed.
static struct interface_state read_interface(struct berth *berth) {
	char name[IFNAMSIZ] = "";
	if (if_indextoname(berth->interface_index, name) == NULL)
		return (struct interface_state){0};
	if (strcmp(name, berth->current_name) != 0 && strcmp(name, berth->interface) != 0)
		log_warning("%s is now named %s; it is still served, but the next start will look "
			    "for %s",
			    berth->interface, name, berth->interface);
	memcpy(berth->current_name, name, sizeof(name));
	return interface_read(name);
}

// Returns 1 if the link's MTU has changed.
static int follow_link(struct netwatch *watch, size_t position, struct error *error) {
	struct berth *berth = &watch->harbor->berths[position];
	uint32_t mtu_bytes = watch->mtu_bytes;
	if (berth->interface != NULL) {
		struct interface_state now = watch->removed[position] ? (struct interface_state){0}
								      : read_interface(berth);
		const char *loss = find_loss(berth, &now);
		if (loss != NULL)
			return error_set(error, -ENODEV, "%s %s; the data plane must start again",
					 berth->interface, loss);
		mtu_bytes =
			berth->port.xdp.link >= 0 ? now.mtu_bytes : MIN(now.mtu_bytes, mtu_bytes);
	}
	if (mtu_bytes == berth->mtu_bytes)
		return 0;
	if (berth->mtu_bytes != 0 || mtu_bytes < AMPLE_MTU_BYTES)
		log_info("the MTU of %s is %u%s", watch->harbor->layout.ports[position].name,
			 mtu_bytes,
			 mtu_bytes < AMPLE_MTU_BYTES ? "; longer replies leave as IP fragments"
						     : "");
	berth->mtu_bytes = mtu_bytes;
	return 1;
}

// What one reading of the kernel's addresses finds for a port.
struct address_search {
	const struct berth *berth;
	const struct network_list *wanted;
	const struct control_settings *settings;
	struct network_list found;
	struct network_list own;
};

// An interface that is being set up again may get some of its addresses only after we have started.
static void consider_address(void *context, const struct network *network, uint32_t index) {
	struct address_search *search = context;
	const struct berth *berth = search->berth;
	bool on_interface = berth->port.xdp.link >= 0 && index == berth->interface_index;
	bool welcome = on_interface && berth->takes_new_addresses &&
		       !IN6_IS_ADDR_LINKLOCAL(&network->address) &&
		       control_settings_listen_at(search->settings, &network->address);
	if (!welcome && !network_list_has_address(search->wanted, &network->address))
		return;
	struct error ignored;
	network_list_add(&search->found, *network, &ignored);
	if (on_interface)
		network_list_add(&search->own, *network, &ignored);
}

// Whether clients' deletes to the port's addresses arrive only while the kernel has them.
static bool needs_kernel_addresses(const struct netwatch *watch, const struct layout_port *port) {
	return port->kind == PORT_INTERFACE ||
	       (!watch->separate_tcp && (port->has_exception || port->kind == PORT_BIFURCATED));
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

// Returns 1 if the port is to answer at other addresses, or other networks.
static int follow_addresses(struct netwatch *watch, size_t position,
			    const struct control_settings *settings) {
	const struct layout_port *port = &watch->harbor->layout.ports[position];
	struct berth *berth = &watch->harbor->berths[position];
	if (!needs_kernel_addresses(watch, port))
		return 0;
	struct address_search search = {berth, &port->addresses, settings, .own = berth->own};
	if (netlink_visit_addresses(consider_address, &search) < 0) {
		watch->addresses_are_current = false;
		return 0;
	}
	bool changed = search.own.count != berth->own.count;
	changed |= log_difference(&berth->served, &search.found, true);
	changed |= log_difference(&search.found, &berth->served, false);
	int status = berth->port.xdp.link >= 0
			     ? xdp_steer(&berth->port.xdp, &berth->served, &search.found)
			     : 0;
	// Before Linux 5.19 the program's list cannot be changed, and still has those of the start.
	if (status < 0)
		log_warning("cannot tell the XDP program of %s of a new address: %s", port->name,
			    strerror(-status));
	berth->served = search.found;
	berth->own = search.own;
	return changed;
}

static void add_path(void *mtus, const struct network *network, uint32_t mtu_bytes) {
	path_mtus_add(mtus, network, mtu_bytes);
}

// Returns 1 if the MTU to some client has changed.
static int follow_routes(struct netwatch *watch, size_t position) {
	struct berth *berth = &watch->harbor->berths[position];
	struct path_mtus mtus;
	path_mtus_init(&mtus, berth->mtu_bytes, &berth->own);
	// Part of the list is better than an old one, which may be for another link MTU.
	netlink_visit_route_mtus(add_path, &mtus);
	if (memcmp(&mtus, &berth->mtus, sizeof(mtus)) == 0)
		return 0;
	if (mtus.least_bytes < mtus.link_bytes && mtus.least_bytes != berth->mtus.least_bytes &&
	    log_limit_allows(&watch->path_notes))
		log_info("a path to clients has an MTU of %u; longer replies on it leave as IP "
			 "fragments; "
			 "see: ip route show cache",
			 mtus.least_bytes);
	berth->mtus = mtus;
	return 1;
}

int netwatch_tick(struct netwatch *watch, const struct control_settings *settings,
		  struct error *error) {
	size_t port_count = watch->harbor->open_count;
	bool read_addresses = netlink_take_events(watch->events, note_removal, watch) ||
			      !watch->addresses_are_current;
	watch->addresses_are_current = true;
	int changed = 0;
	for (size_t i = 0; i < port_count; i++) {
		int status = follow_link(watch, i, error);
		if (status < 0)
			return status;
		changed |= status | (read_addresses ? follow_addresses(watch, i, settings) : 0);
	}
	uint64_t start_ns = clock_steady_ns();
	if (changed || start_ns >= watch->routes_due_ns) {
		// The CPU's time, so that a wait for a busy host does not lengthen the pause.
		uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
		for (size_t i = 0; i < port_count; i++)
			changed |= follow_routes(watch, i);
		watch->routes_due_ns =
			start_ns +
			ROUTE_PAUSE_FACTOR * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
	}
	return changed;
}
