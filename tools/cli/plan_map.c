// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/plan_map.h"

#include "cli/plan_measure.h"
#include "common/net/remote.h"

#include <errno.h>
#include <inttypes.h>

// Below this, a busy share says little: it is mostly the fixed cost of bursts of one packet.
#define LEAST_TELLING_LOAD (10 * FULL_LOAD / 100)
#define FILLING_LOAD (90 * FULL_LOAD / 100)

struct proposal {
	struct measurement measured;
	struct cpu_list cores; // those that may poll
	struct balance balance;
	unsigned cpus[BALANCE_QUEUE_LIMIT]; // as proposed, by queue
	size_t move_count;
	bool has_enough_load;
	bool has_unknown_node;
};

static unsigned position_of(const struct cpu_list *list, unsigned cpu) {
	for (unsigned i = 0; i < list->count; i++)
		if (list->cpus[i] == cpu)
			return i;
	return NO_CORE;
}

static bool is_this_host(const char *server) {
	union socket_address address;
	struct network_list own = {0};
	struct error ignored;
	if (remote_find_address(server, SOCK_STREAM, &address, &ignored) < 0)
		return false;
	network_list_add_interface(&own, NULL, &ignored);
	struct in6_addr peer = address_from_socket(&address.any);
	return network_list_has_address(&own, &peer);
}

// The server tells the node of each CPU that polls. Those of others come from `host`, if it is
// given.
static int find_node(struct proposal *proposal, const struct host *host, unsigned cpu, int *node,
		     struct error *error) {
	for (size_t i = 0; i < proposal->measured.queue_count; i++) {
		*node = proposal->measured.queues[i].cpu_node;
		if (proposal->measured.queues[i].cpu == cpu)
			return 0;
	}
	if (host != NULL && (cpu >= host->cpu_limit || !host->cpus[cpu].present))
		return error_set(error, -EINVAL, "the server's host lacks CPU %u; change --cores",
				 cpu);
	*node = host != NULL ? host->cpus[cpu].node : NODE_UNKNOWN;
	proposal->has_unknown_node |= host == NULL;
	return 0;
}

static int add_cores(struct proposal *proposal, const struct host *host, struct error *error) {
	struct cpu_list *cores = &proposal->cores;
	struct cpu_list named = *cores;
	size_t count = named.count > 0 ? named.count : proposal->measured.queue_count;
	cores->count = 0;
	for (size_t i = 0; i < count && cores->count < CPU_LIST_LIMIT; i++) {
		unsigned cpu = named.count > 0 ? named.cpus[i] : proposal->measured.queues[i].cpu;
		if (position_of(cores, cpu) != NO_CORE)
			continue;
		int status = find_node(proposal, host, cpu,
				       &proposal->balance.core_nodes[cores->count], error);
		if (status < 0)
			return status;
		cores->cpus[cores->count++] = cpu;
	}
	proposal->balance.core_count = cores->count;
	return 0;
}

// One CPU, now or as proposed.
struct cpu_use {
	unsigned queue_count;
	unsigned load;
};

static struct cpu_use use_of(const struct proposal *proposal, unsigned cpu, bool as_proposed) {
	struct cpu_use use = {0};
	for (size_t i = 0; i < proposal->measured.queue_count; i++) {
		const struct measured_queue *queue = &proposal->measured.queues[i];
		if ((as_proposed ? proposal->cpus[i] : queue->cpu) == cpu)
			use = (struct cpu_use){use.queue_count + 1, use.load + queue->load};
	}
	return use;
}

static void propose(struct proposal *proposal) {
	struct balance *balance = &proposal->balance;
	const struct measured_queue *queues = proposal->measured.queues;
	bool must_move = false;
	balance->queue_count = proposal->measured.queue_count;
	for (size_t i = 0; i < balance->queue_count; i++) {
		unsigned core = position_of(&proposal->cores, queues[i].cpu);
		balance->queues[i] =
			(struct balance_queue){queues[i].load, queues[i].port_node, core};
		proposal->cpus[i] = queues[i].cpu;
		must_move |= core == NO_CORE;
		proposal->has_enough_load |=
			use_of(proposal, queues[i].cpu, false).load >= LEAST_TELLING_LOAD;
	}
	if (!proposal->has_enough_load && !must_move)
		return;
	unsigned cores[BALANCE_QUEUE_LIMIT];
	proposal->move_count = balance_queues(balance, cores);
	for (size_t i = 0; i < balance->queue_count; i++)
		proposal->cpus[i] = proposal->cores.cpus[cores[i]];
}

static double percent(unsigned load) {
	return 100.0 * load / FULL_LOAD;
}

static void print_tables(const struct proposal *proposal) {
	printf("#\n# QUEUE     BUSY   CPU  PROPOSED\n");
	for (size_t i = 0; i < proposal->measured.queue_count; i++) {
		const struct measured_queue *queue = &proposal->measured.queues[i];
		printf("# %u:%-4u %6.1f%% %5u %9u%s\n", queue->port, queue->number,
		       percent(queue->load), queue->cpu, proposal->cpus[i],
		       proposal->cpus[i] != queue->cpu ? "  moves" : "");
	}
	printf("#\n#              NOW          PROPOSED\n# CPU   QUEUES    BUSY  QUEUES    BUSY\n");
	for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		struct cpu_use now = use_of(proposal, cpu, false);
		struct cpu_use then = use_of(proposal, cpu, true);
		if (now.queue_count > 0 || position_of(&proposal->cores, cpu) != NO_CORE)
			printf("# %-5u %6u %6.1f%% %7u %6.1f%%\n", cpu, now.queue_count,
			       percent(now.load), then.queue_count, percent(then.load));
	}
	printf("#\n");
}

static void print_caveats(const struct proposal *proposal) {
	for (size_t i = 0; i < proposal->measured.queue_count; i++) {
		const struct measured_queue *queue = &proposal->measured.queues[i];
		struct cpu_use now = use_of(proposal, queue->cpu, false);
		if (queue->load >= FILLING_LOAD)
			printf("# Queue %u:%u alone fills a core, which no map can mend. Spread "
			       "its gets: "
			       "more queues,\n# more client sockets, or the hash that memlane "
			       "doctor "
			       "advises.\n",
			       queue->port, queue->number);
		else if (now.load >= FILLING_LOAD && proposal->cpus[i] != queue->cpu)
			printf("# Queue %u:%u is on a full core, so it may need more than it "
			       "shows. Measure "
			       "again afterwards.\n",
			       queue->port, queue->number);
	}
	if (proposal->has_unknown_node)
		printf("# The NUMA nodes of CPUs that do not poll yet are unknown here. To heed "
		       "them, "
		       "run this on\n# the server's host.\n");
	if (!proposal->has_enough_load)
		printf("# There is too little load to judge: no core is %.0f%% busy. Measure again "
		       "under "
		       "load.\n",
		       percent(LEAST_TELLING_LOAD));
	else if (proposal->move_count == 0)
		printf("# The present map is as good as any that was found.\n");
}

static void print_map(const struct proposal *proposal) {
	printf("# This moves %zu queue%s. Put it under [dataplane] in place of any other map, and "
	       "reload.\n",
	       proposal->move_count, proposal->move_count == 1 ? "" : "s");
	for (size_t i = 0; i < proposal->measured.queue_count; i++)
		printf("%s%u:%u@%u", i == 0 ? "map = " : ", ", proposal->measured.queues[i].port,
		       proposal->measured.queues[i].number, proposal->cpus[i]);
	printf("\n");
}

int plan_map_print(const struct map_request *request, const char *root, struct error *error) {
	struct proposal proposal = {0};
	struct host host;
	int status = request->cores ? cpu_list_read(&proposal.cores, request->cores, error) : 0;
	if (status == 0)
		status = host_load(&host, root, error);
	if (status == 0)
		status = measure_queues(&proposal.measured, request->server, &request->credentials,
					(unsigned)request->duration_s, error);
	if (status == 0)
		status = add_cores(&proposal,
				   root != NULL || is_this_host(request->server) ? &host : NULL,
				   error);
	if (status < 0)
		return status;
	propose(&proposal);
	printf("# The share of a core that each queue took over %" PRIu64 " s:\n",
	       request->duration_s);
	print_tables(&proposal);
	print_caveats(&proposal);
	if (proposal.move_count > 0)
		print_map(&proposal);
	return 0;
}
