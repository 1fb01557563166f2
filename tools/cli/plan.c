// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane plan: a configuration for this host, with its reasons as comments.

#include "cli/advice.h"
#include "cli/commands.h"
#include "common/base/log.h"
#include "common/store/bounds.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define FIELD(name) offsetof(struct plan_request, name)
#define USUAL_THREAD_LIMIT 8

static const struct option_row rows[] = {
	{"address", 0, OPTION_LIST, FIELD(addresses), "ADDRESS/BITS,...", NULL, 0, 0,
	 "the service's addresses; once for each port (default: those that the NIC has)"},
	{"pci", 0, OPTION_LIST, FIELD(pci), "ADDRESS", NULL, 0, 0,
	 "have DPDK drive this NIC; once for each port"},
	{"interface", 0, OPTION_TEXT, FIELD(interface), "NAME", NULL, 0, 0,
	 "share this NIC with the kernel through AF_XDP"},
	{"tcp-address", 0, OPTION_TEXT, FIELD(tcp_address), "ADDRESS", NULL, 0, 0,
	 "clients write to this address of another NIC, which the kernel keeps"},
	{"queues", 0, OPTION_NUMBER, FIELD(queue_count), "COUNT", NULL, 1, PORT_QUEUE_LIMIT,
	 "queues on each port (default: half of its node's cores, up to 8)"},
	{"memory-limit", 'm', OPTION_MEBIBYTES, FIELD(store_bytes), "SIZE", NULL,
	 STORE_MINIMUM_BYTES, STORE_LIMIT_BYTES,
	 "size of the store (default: half the memory of the ports' nodes)"},
	{"root", 0, OPTION_TEXT, FIELD(root), "DIRECTORY", NULL, 0, 0,
	 "read /sys and /proc from this copy; HWLOC_XMLFILE then gives the CPUs"},
};

static const struct option_table table = {
	.command = "memlane plan",
	.summary = "Prints a configuration for this host, with its reasons. It changes nothing.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

static void print_nics(const struct nic_list *list) {
	printf("# The NICs of this host:\n");
	for (const struct nic *nic = list->nics; nic < list->nics + list->count; nic++)
		printf("#   %s  node %d  %s  %s%s%s%s\n", nic->pci, MAX(nic->node, 0),
		       nic->driver[0] != '\0' ? nic->driver : "no driver", nic->interface,
		       nic->interface[0] != '\0' && !nic->up ? " (down)" : "",
		       nic->bonded ? " (in a bond)" : "",
		       nic->has_default_route ? " (has the default route)" : "");
}

static int find_addresses(struct network_list *addresses, const struct plan_request *request,
			  const struct advice *advice, size_t position, struct error *error) {
	const struct nic *nic = &advice->ports[position];
	if (advice->port_count > 1 && request->addresses.count > advice->port_count)
		return error_set(
			error, -EINVAL,
			"give --address once for each port, with commas between its addresses");
	int status = 0;
	for (size_t i = 0; i < request->addresses.count && status == 0; i++)
		if (advice->port_count == 1 || i == position)
			status = network_list_parse_with_bits(addresses,
							      request->addresses.values[i], error);
	if (request->addresses.count == 0 && request->root == NULL && nic->interface[0] != '\0')
		status = network_list_add_interface(addresses, nic->interface, error);
	if (status == 0 && addresses->count == 0)
		return error_set(error, -EINVAL,
				 "%s has no address; give it one, as in --address 10.0.0.1/24",
				 nic->interface[0] != '\0' ? nic->interface : nic->pci);
	return status;
}

static void print_listeners(const struct network_list *addresses) {
	for (size_t i = 0; i < addresses->count; i++)
		printf("listen = %s\n", address_format(&addresses->networks[i].address).text);
}

static void print_shared(const struct advice *advice, const struct network_list *addresses,
			 const struct network_list *tcp_addresses) {
	printf("\n[memlane]\n");
	for (size_t port = 0; port < advice->port_count; port++)
		print_listeners(&addresses[port]);
	print_listeners(tcp_addresses);
	printf("# For memlane top and the like.\nlisten = 127.0.0.1\nudp-port = 11211\n"
	       "# /metrics and /health, on loopback.\nmetrics = 11280\n"
	       "# Start empty after an outage that may have lost a delete.\ncold-after = auto\n"
	       "# And if the store is damaged, or of another size.\ndiscard-store = yes\n"
	       "# A get on huge pages misses the TLB far less.\n"
	       "store = /dev/hugepages/memlane/store\nmemory-limit = %llum\n",
	       advice->store_bytes / MEBIBYTE);
	if (advice->store_node != NODE_UNKNOWN)
		printf("# Every poller is on this node, and the store fits there.\nstore-node = "
		       "%d\n",
		       advice->store_node);
	else
		printf("# No one node has both all the pollers and room for the store.\n"
		       "store-node = interleave\n");
	printf("# One for each core that does not poll, up to %d.\nthreads = %u\n",
	       USUAL_THREAD_LIMIT, MAX(MIN(advice->spare_core_count, USUAL_THREAD_LIMIT), 1));
}

static const char *reason_for(enum port_kind kind, bool separate_tcp) {
	if (kind == PORT_BIFURCATED)
		return "# mlx5 shares the NIC with the kernel, so TCP outlives the data plane.";
	if (kind == PORT_INTERFACE)
		return "# AF_XDP leaves the NIC to the kernel, so TCP outlives the data plane.\n"
		       "# To give the whole NIC to DPDK, plan again with --pci.";
	if (separate_tcp)
		return "# DPDK owns the NIC. Writes come by another, so TCP outlives the data "
		       "plane.\n"
		       "separate-tcp = yes";
	return "# DPDK owns the NIC, so writes stop whenever the data plane does: see cold-after.\n"
	       "# If clients can write to another NIC, plan again with --tcp-address.";
}

static void print_ports(const struct advice *advice, const struct network_list *addresses) {
	for (size_t port = 0; port < advice->port_count; port++) {
		const struct nic *nic = &advice->ports[port];
		if (advice->kind == PORT_PCI && nic->has_default_route)
			printf("# Binding this NIC to vfio-pci takes away the default route.\n");
		if (advice->kind == PORT_INTERFACE)
			printf("interface = %s\n", nic->interface);
		else
			printf("pci = %s\n", nic->pci);
		for (size_t i = 0; i < addresses[port].count; i++)
			printf("%s%s/%d", i == 0 ? "address = " : ", ",
			       address_format(&addresses[port].networks[i].address).text,
			       network_prefix_bits(&addresses[port].networks[i]));
		printf("\n");
	}
}

static void print_cores(const struct plan_request *request, const struct advice *advice) {
	printf("# One thread of each physical core, on the NIC's node: %s.\n",
	       advice->cores_are_isolated ? "those that the kernel isolates"
					  : "the last, which are the quietest");
	for (size_t i = 0; i < advice->cores.count; i++)
		printf("%s%u", i == 0 ? "cores = " : ",", advice->cores.cpus[i]);
	printf("\n");
	if (request->queue_count != 0)
		printf("queues = %" PRIu64 "\n", request->queue_count);
}

static int plan(const struct plan_request *request, struct error *error) {
	if (request->interface != NULL && request->pci.count > 0)
		return error_set(error, -EINVAL, "give --interface or --pci, not both");
	struct host host;
	int status = host_load(&host, request->root, error);
	if (status < 0)
		return status;
	struct nic_list nics;
	nic_list_read(&nics, &host);
	print_nics(&nics);
	fflush(stdout);
	struct advice advice;
	struct network_list addresses[PORT_LIMIT] = {0};
	status = advice_form(&advice, request, &nics, &host, error);
	for (size_t i = 0; i < advice.port_count && status == 0; i++)
		status = find_addresses(&addresses[i], request, &advice, i, error);
	struct network_list tcp_addresses = {0};
	if (status == 0 && request->tcp_address != NULL)
		status = network_list_parse(&tcp_addresses, request->tcp_address, error);
	if (status < 0)
		return status;
	print_shared(&advice, addresses, &tcp_addresses);
	printf("\n[dataplane]\n%s\n", reason_for(advice.kind, request->tcp_address != NULL));
	print_ports(&advice, addresses);
	print_cores(request, &advice);
	return fflush(stdout) == 0 ? 0 : error_set(error, -errno, "cannot write the plan: %m");
}

int plan_main(int argc, char **argv) {
	struct plan_request request = {0};
	struct error error;
	if (options_parse(&table, &request, argc, argv, &error) >= 0 && plan(&request, &error) == 0)
		return EXIT_SUCCESS;
	log_error("%s", error.text);
	return EXIT_USAGE;
}
