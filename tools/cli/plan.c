// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane plan: prints a configuration for this host, with its reasons as comments. Once
// plan_ports.c has chosen the ports, this file chooses the polling CPUs and the store's size.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/plan_map.h"
#include "cli/plan_memcached.h"
#include "cli/plan_ports.h"
#include "common/store/bounds.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define USUAL_QUEUE_LIMIT 8
#define USUAL_THREAD_LIMIT 8
#define USUAL_MEASURING_S 10

struct plan {
	// The options.
	const char *root;
	struct port_request port_request;
	const char *tcp_address;
	uint64_t queue_count;
	uint64_t store_bytes; // chosen if it is not given
	struct map_request map_request;
	const char *memcached_path;

	struct inherited inherited; // zero without that file
	struct host host;
	struct nic_list nics;

	// The choices.
	struct port_choice choice;
	struct network_list tcp_addresses;
	struct cpu_list cores;
	bool cores_are_isolated;
	int store_node; // NODE_UNKNOWN to interleave
};

#define FIELD(name) offsetof(struct plan, name)

static const struct option_row rows[] = {
	{"address", 0, OPTION_LIST, FIELD(port_request.address_texts), "ADDRESS/BITS,...", NULL, 0,
	 0, "the service's addresses; once for each port (default: those that the NIC has)"},
	{"pci", 0, OPTION_LIST, FIELD(port_request.pci), "ADDRESS", NULL, 0, 0,
	 "have DPDK drive this NIC; once for each port"},
	{"interface", 0, OPTION_TEXT, FIELD(port_request.interface), "NAME", NULL, 0, 0,
	 "share this NIC, bond or VLAN with the kernel through AF_XDP"},
	{"tcp-address", 0, OPTION_TEXT, FIELD(tcp_address), "ADDRESS", NULL, 0, 0,
	 "clients write to this address of another NIC, which the kernel keeps"},
	{"queues", 0, OPTION_NUMBER, FIELD(queue_count), "COUNT", NULL, 1, PORT_QUEUE_LIMIT,
	 "queues on each port (default: half of its node's cores, up to 8)"},
	{"memory-limit", 'm', OPTION_MEBIBYTES, FIELD(store_bytes), "SIZE", NULL,
	 STORE_MINIMUM_BYTES, STORE_LIMIT_BYTES,
	 "size of the store (default: half the memory of the ports' nodes)"},
	{"memcached-conf", 0, OPTION_TEXT, FIELD(memcached_path), "FILE", NULL, 0, 0,
	 "start from this /etc/memcached.conf or /etc/sysconfig/memcached"},
	{"server", 's', OPTION_TEXT, FIELD(map_request.server), "HOST:PORT", NULL, 0, 0,
	 "measure the queues of this running server, and propose only a map"},
	{"seconds", 0, OPTION_SECONDS, FIELD(map_request.duration_s), "SECONDS", NULL, 1, 3600,
	 "with --server, measure for this long (default: 10)"},
	{"cores", 0, OPTION_TEXT, FIELD(map_request.cores), "LIST", NULL, 0, 0,
	 "with --server, the CPUs that may poll (default: those that do)"},
	CREDENTIAL_OPTION_ROWS("", FIELD(map_request.credentials)),
	{"root", 0, OPTION_TEXT, FIELD(root), "DIRECTORY", NULL, 0, 0,
	 "read /sys and /proc from this copy; HWLOC_XMLFILE then gives the CPUs"},
};

static const struct option_table table = {
	.command = "memlane plan",
	.summary = "Prints a configuration for this host, with its reasons, or a better map for a "
		   "running\n"
		   "server. It changes nothing.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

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

// Chooses the polling CPUs for the ports of one node: its isolated cores if it has any, and
// otherwise half of its cores. It takes the last, since interrupts and daemons use the first.
static void choose_cores(struct plan *plan, int node, size_t port_count) {
	const struct host *host = &plan->host;
	cpu_set_t isolated = host_isolated_cpus(host);
	struct cpu_list candidates = list_cores(host, node, &isolated);
	size_t wanted = candidates.count;
	size_t most = candidates.count;
	if (candidates.count == 0) {
		plan->cores_are_isolated = false;
		candidates = list_cores(host, node, NULL);
		if (candidates.count == 0) // a node of memory and devices alone
			candidates = list_cores(host, NODE_UNKNOWN, NULL);
		wanted = MIN(candidates.count / 2, USUAL_QUEUE_LIMIT * port_count);
		most = MAX(candidates.count, 2) - 1;
	}
	if (plan->queue_count != 0)
		wanted = plan->queue_count * port_count;
	size_t count = MIN(MAX(wanted, port_count), most);
	for (size_t i = candidates.count - count;
	     i < candidates.count && plan->cores.count < CPU_LIST_LIMIT; i++)
		plan->cores.cpus[plan->cores.count++] = candidates.cpus[i];
}

// The store goes on one node if all the ports are there and it fits in three quarters of that
// node's memory. Otherwise it is interleaved over all nodes.
static void place_store(struct plan *plan, unsigned served_node_count) {
	uint64_t node_bytes = plan->host.memory_bytes / (uint64_t)plan->host.node_limit;
	uint64_t usual_bytes = MIN(node_bytes * served_node_count / 2, STORE_LIMIT_BYTES);
	uint64_t step_bytes = usual_bytes >= GIBIBYTE ? GIBIBYTE : 2 * MEBIBYTE;
	plan->store_bytes = plan->store_bytes != 0 ? roundup(plan->store_bytes, 2 * MEBIBYTE)
						   : usual_bytes / step_bytes * step_bytes;
	if (served_node_count > 1 || plan->store_bytes > node_bytes / 4 * 3)
		plan->store_node = NODE_UNKNOWN;
}

// How many ports need cores of their own on a node. The members of a bond share theirs.
static size_t count_ports_on(const struct plan *plan, int node) {
	const struct port_choice *choice = &plan->choice;
	const struct lower_interfaces *lower = &choice->ports[0].service.lower;
	size_t count = 0;
	if (choice->kind != PORT_INTERFACE) {
		for (size_t i = 0; i < choice->count; i++)
			count += MAX(choice->ports[i].nic.node, 0) == node;
		return count;
	}
	for (size_t i = 0; i < lower->count; i++)
		count += MAX(host_node_of_interface(&plan->host, lower->list[i].name), 0) == node;
	return MIN(count, 1);
}

// Chooses the cores and the store's place, by the nodes that the ports are on.
static int place_on_nodes(struct plan *plan, struct error *error) {
	plan->cores_are_isolated = true;
	unsigned served_node_count = 0;
	for (int node = 0; node < plan->host.node_limit; node++) {
		size_t port_count = count_ports_on(plan, node);
		if (port_count == 0)
			continue;
		served_node_count++;
		plan->store_node = node;
		choose_cores(plan, node, port_count);
	}
	if (served_node_count == 0)
		return error_set(error, -EINVAL, "the NIC is on a node that the topology lacks");
	// Otherwise each member of the bond would also have queues on the other node's cores.
	if (plan->choice.kind == PORT_INTERFACE && served_node_count > 1 && plan->queue_count == 0)
		plan->queue_count = howmany(plan->cores.count, served_node_count);
	place_store(plan, served_node_count);
	return 0;
}

static int choose(struct plan *plan, struct error *error) {
	if (plan->store_bytes >= plan->host.memory_bytes)
		return error_set(error, -ENOMEM, "this host has %llu MiB in all; give a smaller -m",
				 plan->host.memory_bytes / MEBIBYTE);
	int status = plan_choose_ports(&plan->choice, &plan->port_request, &plan->host, &plan->nics,
				       error);
	if (status == 0)
		status = place_on_nodes(plan, error);
	if (status == 0 && plan->tcp_address != NULL)
		status = network_list_parse(&plan->tcp_addresses, plan->tcp_address, error);
	return status;
}

static void print_nics(const struct nic_list *list) {
	printf("# The NICs of this host:\n");
	for (const struct nic *nic = list->nics; nic < list->nics + list->count; nic++)
		printf("#   %s  node %d  %s  %s%s%s%s%s\n", nic->pci, MAX(nic->node, 0),
		       nic->driver[0] != '\0' ? nic->driver : "no driver", nic->interface,
		       nic->interface[0] != '\0' && !nic->up ? " (down)" : "",
		       nic->bond[0] != '\0' ? " in the bond " : "", nic->bond,
		       nic->has_default_route ? " (has the default route)" : "");
}

static void print_listener(const struct plan *plan, const struct in6_addr *address,
			   const char *comment) {
	if (inherited_listens_at(&plan->inherited, address))
		return;
	printf("%s", comment);
	if (plan->inherited.settings.serving.listen.count > 0)
		printf("# memcached's -l did not have this address.\n");
	printf("listen = %s\n", address_format(address).text);
}

static void print_listeners(const struct plan *plan, const struct network_list *addresses) {
	for (size_t i = 0; i < addresses->count; i++)
		print_listener(plan, &addresses->networks[i].address, "");
}

static void print_shared(const struct plan *plan) {
	printf("\n[memlane]\n");
	for (size_t port = 0; port < plan->choice.count; port++)
		print_listeners(plan, &plan->choice.ports[port].addresses);
	print_listeners(plan, &plan->tcp_addresses);
	static const struct in6_addr loopback = {.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
	print_listener(plan, &loopback, "# For memlane top and the like.\n");
	printf("udp-port = %" PRIu64 "\n"
	       "# /metrics and /health, on loopback.\nmetrics = 11280\n"
	       "# Start empty after an outage that may have lost a delete.\ncold-after = auto\n"
	       "# And if the store is damaged.\ndiscard-store = yes\n"
	       "# A get on huge pages misses the TLB far less.\n"
	       "store = /dev/hugepages/memlane/store\nmemory-limit = %llum\n",
	       inherited_udp_port(&plan->inherited), plan->store_bytes / MEBIBYTE);
	if (plan->store_node != NODE_UNKNOWN)
		printf("# Every poller is on this node, and the store fits there.\nstore-node = "
		       "%d\n",
		       plan->store_node);
	else
		printf("# No one node has both all the pollers and room for the store.\n"
		       "store-node = interleave\n");
	size_t core_count = list_cores(&plan->host, NODE_UNKNOWN, NULL).count;
	unsigned spare_count = (unsigned)(core_count - MIN(plan->cores.count, core_count));
	printf("# One for each core that does not poll, up to %d.\nthreads = %u\n",
	       USUAL_THREAD_LIMIT, MAX(MIN(spare_count, USUAL_THREAD_LIMIT), 1));
}

static const char *reason_for(const struct port_choice *choice, bool separate_tcp) {
	enum port_kind kind = choice->kind;
	if (choice->ports[0].service.lower.bond_index != 0)
		return "# AF_XDP leaves the bond to the kernel, so TCP outlives the data plane.";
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

static void print_interface(const struct service_interface *service) {
	const struct lower_interfaces *lower = &service->lower;
	if (lower->bond_index != 0) {
		printf("# Each member of %s gets queues of its own:", lower->bond_name);
		for (size_t i = 0; i < lower->count; i++)
			printf(" %s", lower->list[i].name);
		printf(".\n");
	}
	printf("interface = %s\n", service->name);
}

static void print_ports(const struct port_choice *choice) {
	for (const struct chosen_port *port = choice->ports; port < choice->ports + choice->count;
	     port++) {
		if (choice->kind == PORT_PCI && port->nic.has_default_route)
			printf("# Binding this NIC to vfio-pci takes away the default route.\n");
		if (choice->kind == PORT_INTERFACE)
			print_interface(&port->service);
		else
			printf("pci = %s\n", port->nic.pci);
		for (size_t i = 0; i < port->addresses.count; i++)
			printf("%s%s/%d", i == 0 ? "address = " : ", ",
			       address_format(&port->addresses.networks[i].address).text,
			       network_prefix_bits(&port->addresses.networks[i]));
		printf("\n");
	}
	const struct service_interface *service = &choice->ports[0].service;
	if (choice->kind != PORT_INTERFACE && service->lower.vlan != 0)
		printf("# The address is on %s, so gets arrive with its tag.\nvlan = %u\n",
		       service->name, service->lower.vlan);
}

static void print_cores(const struct plan *plan) {
	printf("# One thread of each physical core, on the NIC's node: %s.\n",
	       plan->cores_are_isolated ? "those that the kernel isolates"
					: "the last, which are the quietest");
	for (size_t i = 0; i < plan->cores.count; i++)
		printf("%s%u", i == 0 ? "cores = " : ",", plan->cores.cpus[i]);
	printf("\n");
	if (plan->queue_count != 0)
		printf("queues = %" PRIu64 "\n", plan->queue_count);
}

static int print_plan(struct plan *plan, struct error *error) {
	if (plan->map_request.duration_s != 0 || plan->map_request.cores != NULL)
		return error_set(error, -EINVAL, "--seconds and --cores need --server");
	if (credentials_are_given(&plan->map_request.credentials))
		return error_set(error, -EINVAL, "--auth-file and the tls options need --server");
	if (plan->port_request.interface != NULL && plan->port_request.pci.count > 0)
		return error_set(error, -EINVAL, "give --interface or --pci, not both");
	int status = plan->memcached_path != NULL
			     ? inherited_load(&plan->inherited, plan->memcached_path, error)
			     : 0;
	if (plan->store_bytes == 0)
		plan->store_bytes = plan->inherited.settings.cache.size_bytes;
	if (status == 0)
		status = host_load(&plan->host, plan->root, error);
	if (status < 0)
		return status;
	// The NICs are printed first, since an error may ask the operator to name one of them.
	nic_list_read(&plan->nics, &plan->host);
	print_nics(&plan->nics);
	fflush(stdout);
	status = choose(plan, error);
	if (status < 0)
		return status;
	print_shared(plan);
	if (plan->memcached_path != NULL)
		inherited_print(&plan->inherited);
	printf("\n[dataplane]\n%s\n", reason_for(&plan->choice, plan->tcp_address != NULL));
	print_ports(&plan->choice);
	print_cores(plan);
	return 0;
}

static int print_map(struct plan *plan, struct error *error) {
	if (plan->port_request.interface != NULL || plan->port_request.pci.count > 0 ||
	    plan->port_request.address_texts.count > 0 || plan->tcp_address != NULL ||
	    plan->queue_count != 0 || plan->store_bytes != 0 || plan->memcached_path != NULL)
		return error_set(error, -EINVAL,
				 "--server goes only with --seconds, --cores and --root");
	if (plan->map_request.duration_s == 0)
		plan->map_request.duration_s = USUAL_MEASURING_S;
	return plan_map_print(&plan->map_request, plan->root, error);
}

int plan_main(int argc, char **argv) {
	struct plan plan = {0};
	struct error error;
	int status = options_parse(&table, &plan, argc, argv, &error);
	if (status >= 0)
		status = plan.map_request.server != NULL ? print_map(&plan, &error)
							 : print_plan(&plan, &error);
	inherited_free(&plan.inherited);
	return command_exit_status(status, &error);
}
