// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/advice.h"

#include "common/store/bounds.h"

#include <errno.h>
#include <stdlib.h>

#define USUAL_QUEUE_LIMIT 8

cpu_set_t host_isolated_cpus(const struct host *host) {
	cpu_set_t isolated;
	CPU_ZERO(&isolated);
	struct host_text text = host_read(host, "/sys/devices/system/cpu/isolated");
	char *rest = text.text;
	for (char *range; (range = strtok_r(NULL, ",", &rest)) != NULL;) {
		unsigned long first = strtoul(range, &range, 10);
		unsigned long last = *range == '-' ? strtoul(range + 1, NULL, 10) : first;
		for (; first <= last && first < CPU_SETSIZE; first++)
			CPU_SET(first, &isolated);
	}
	return isolated;
}

static enum port_kind kind_of(const struct nic *nic, const struct host *host, bool dpdk_is_wanted) {
	if (pci_is_bifurcated(host, nic->pci))
		return PORT_BIFURCATED;
	return nic->interface[0] != '\0' && !dpdk_is_wanted ? PORT_INTERFACE : PORT_PCI;
}

// Layouts in which TCP outlives the data plane come first, but the NIC that the operator comes in
// by is the last resort among its kind. 0 for a NIC that is not fit.
static unsigned merit_of(const struct nic *nic, const struct host *host) {
	enum port_kind kind = kind_of(nic, host, false);
	if (nic->bonded || (kind != PORT_PCI && !nic->up))
		return 0;
	if (kind == PORT_BIFURCATED)
		return nic->has_default_route ? 5 : 6;
	if (kind == PORT_INTERFACE)
		return nic->has_default_route ? 2 : 4;
	if (strcmp(nic->driver, "vfio-pci") == 0)
		return 3;
	// One with a driver and no interface may be at work in another network namespace.
	return nic->driver[0] == '\0';
}

static int take_named_ports(struct advice *advice, const struct plan_request *request,
			    const struct host *host, struct error *error) {
	if (request->pci.count > PORT_LIMIT)
		return error_set(error, -E2BIG, "name %d ports at most", PORT_LIMIT);
	for (size_t i = 0; i < request->pci.count; i++) {
		char name[STATUS_NAME_BYTES];
		if (!pci_name_read(request->pci.values[i], name) ||
		    host_read(host, "/sys/bus/pci/devices/%s/class", name).text[0] == '\0')
			return error_set(error, -ENODEV,
					 "there is no PCI device '%s'; name one above",
					 request->pci.values[i]);
		nic_read(&advice->ports[advice->port_count++], host, name);
		if (advice->ports[i].bonded)
			return error_set(error, -ENOTSUP, "%s is part of a bond; take it out first",
					 name);
	}
	advice->kind = kind_of(&advice->ports[0], host, true);
	return 0;
}

static int take_interface(struct advice *advice, const char *name, const struct host *host,
			  struct error *error) {
	if (!nic_read_interface(&advice->ports[0], host, name))
		return error_set(error, -ENODEV,
				 "there is no interface '%s'; see: ip -brief address", name);
	if (advice->ports[0].bonded)
		return error_set(error, -ENOTSUP,
				 "%s is a bond or part of one; name an interface outside it", name);
	advice->port_count = 1;
	advice->kind = PORT_INTERFACE;
	return 0;
}

static int choose_port(struct advice *advice, const struct nic_list *nics, const struct host *host,
		       struct error *error) {
	unsigned most = 0;
	for (const struct nic *nic = nics->nics; nic < nics->nics + nics->count; nic++) {
		unsigned merit = merit_of(nic, host);
		if (merit > most)
			advice->ports[0] = *nic;
		most = MAX(merit, most);
	}
	if (most == 0)
		return error_set(error, -ENODEV,
				 "found no PCI NIC to serve on; bring one up outside any bond, or "
				 "name it with --pci or --interface");
	advice->port_count = 1;
	advice->kind = kind_of(&advice->ports[0], host, false);
	return 0;
}

static int find_ports(struct advice *advice, const struct plan_request *request,
		      const struct nic_list *nics, const struct host *host, struct error *error) {
	if (request->pci.count > 0)
		return take_named_ports(advice, request, host, error);
	if (request->interface != NULL)
		return take_interface(advice, request->interface, host, error);
	return choose_port(advice, nics, host, error);
}

// One thread of each physical core of a node, from among `eligible` if that is not NULL.
static struct cpu_list list_cores(const struct host *host, int node, const cpu_set_t *eligible) {
	struct cpu_list list = {0};
	bool taken[CPU_SETSIZE] = {false};
	for (unsigned cpu = 0; cpu < host->cpu_limit && list.count < CPU_LIST_LIMIT; cpu++) {
		const struct host_cpu *thread = &host->cpus[cpu];
		if (!thread->present || nodes_differ(thread->node, node) || taken[thread->core] ||
		    (eligible != NULL && !CPU_ISSET(cpu, eligible)))
			continue;
		taken[thread->core] = true;
		list.cpus[list.count++] = cpu;
	}
	return list;
}

// Pollers take the last cores, since interrupts and daemons gather on the first.
static void choose_cores(struct advice *advice, const struct plan_request *request,
			 const struct host *host, int node, size_t port_count) {
	cpu_set_t isolated = host_isolated_cpus(host);
	struct cpu_list pool = list_cores(host, node, &isolated);
	size_t wanted = pool.count;
	size_t most = pool.count;
	if (pool.count == 0) {
		advice->cores_are_isolated = false;
		pool = list_cores(host, node, NULL);
		if (pool.count == 0) // a node of memory and devices alone
			pool = list_cores(host, NODE_UNKNOWN, NULL);
		wanted = MIN(pool.count / 2, USUAL_QUEUE_LIMIT * port_count);
		most = MAX(pool.count, 2) - 1;
	}
	if (request->queue_count != 0)
		wanted = request->queue_count * port_count;
	size_t count = MIN(MAX(wanted, port_count), most);
	for (size_t i = pool.count - count; i < pool.count && advice->cores.count < CPU_LIST_LIMIT;
	     i++)
		advice->cores.cpus[advice->cores.count++] = pool.cpus[i];
}

// On one node if all the ports are there and it fits in three quarters of that node.
static void place_store(struct advice *advice, const struct plan_request *request,
			const struct host *host, unsigned served_node_count) {
	uint64_t node_bytes = host->memory_bytes / (uint64_t)host->node_limit;
	uint64_t usual_bytes = MIN(node_bytes * served_node_count / 2, STORE_LIMIT_BYTES);
	uint64_t step_bytes = usual_bytes >= GIBIBYTE ? GIBIBYTE : 2 * MEBIBYTE;
	advice->store_bytes = request->store_bytes != 0
				      ? roundup(request->store_bytes, 2 * MEBIBYTE)
				      : usual_bytes / step_bytes * step_bytes;
	bool local = served_node_count == 1 && advice->store_bytes <= node_bytes / 4 * 3;
	advice->store_node = local ? MAX(advice->ports[0].node, 0) : NODE_UNKNOWN;
}

int advice_form(struct advice *advice, const struct plan_request *request,
		const struct nic_list *nics, const struct host *host, struct error *error) {
	*advice = (struct advice){.cores_are_isolated = true};
	if (request->store_bytes >= host->memory_bytes)
		return error_set(error, -ENOMEM, "this host has %llu MiB in all; give a smaller -m",
				 host->memory_bytes / MEBIBYTE);
	int status = find_ports(advice, request, nics, host, error);
	if (status < 0)
		return status;
	unsigned served_node_count = 0;
	for (int node = 0; node < host->node_limit; node++) {
		size_t port_count = 0;
		for (size_t i = 0; i < advice->port_count; i++)
			port_count += MAX(advice->ports[i].node, 0) == node;
		served_node_count += port_count > 0;
		if (port_count > 0)
			choose_cores(advice, request, host, node, port_count);
	}
	if (served_node_count == 0)
		return error_set(error, -EINVAL, "the NIC is on a node that the topology lacks");
	size_t core_count = list_cores(host, NODE_UNKNOWN, NULL).count;
	advice->spare_core_count = (unsigned)(core_count - MIN(advice->cores.count, core_count));
	place_store(advice, request, host, served_node_count);
	return 0;
}
