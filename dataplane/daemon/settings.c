// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "settings.h"

#include "plan/interface.h"

#include <errno.h>

// The fill ring of an AF_XDP socket holds 2048 at all times.
#define INTERFACE_FEWEST_BUFFERS 4096

#define FIELD(name) offsetof(struct dataplane_settings, name)

static const struct option_row rows[] = {
	{"store", 0, OPTION_TEXT, FIELD(store_path), "PATH", NULL, 0, 0,
	 "the file that memlane-control was given"},
	POLLING_OPTION_ROWS(FIELD(polling)),
	{"vdev", 0, OPTION_TEXT, FIELD(vdev), "DEVICE", NULL, 0, 0,
	 "serve on a virtual device of DPDK's, as in net_memif0,role=server"},
	{"address", 0, OPTION_LIST, FIELD(addresses), "ADDRESS[/BITS]", NULL, 0, 0,
	 "answer at this address; by default, at all of the interface's"},
	{"port", 'U', OPTION_NUMBER, FIELD(udp_port), "PORT", "11211", 1, UINT16_MAX,
	 "the UDP port"},
	UDP_OPTION_ROWS(FIELD(udp)),
};

static const struct option_table table = {
	.command = "memlane-dataplane",
	.operands = "[-- EAL-ARGUMENT...]",
	.summary =
		"Answers UDP gets from DPDK queues, out of the store that memlane-control writes.",
	.rows = rows,
	.row_count = ARRAY_LENGTH(rows),
};

static const char *find_fault(const struct dataplane_settings *settings) {
	const struct polling_settings *polling = &settings->polling;
	if (settings->store_path == NULL)
		return "--store is missing; name the file that memlane-control was given";
	if (polling->cores == NULL)
		return "--cores is missing; name a CPU for each queue, as in --cores 2-3";
	if (polling->interface != NULL && settings->vdev != NULL)
		return "--interface and --vdev each name the port; give one of them";
	if (polling->interface == NULL && settings->vdev == NULL &&
	    settings->eal.argument_count == 0)
		return "no port is named; give --interface or --vdev";
	if (polling->interface == NULL && settings->addresses.count == 0)
		return "--address is missing; without --interface, give one as in 10.0.0.1/24";
	if (polling->interface != NULL && polling->packet_buffers < INTERFACE_FEWEST_BUFFERS)
		return "AF_XDP needs --packet-buffers 4096 or more";
	return NULL;
}

static void warn_of_shared_cpus(const struct cpu_list *list) {
	for (size_t later = 1; later < list->count; later++)
		for (size_t earlier = 0; earlier < later; earlier++)
			if (list->cpus[earlier] == list->cpus[later])
				log_warning(
					"queues %zu and %zu share CPU %u, and will slow each other",
					earlier, later, list->cpus[later]);
}

int dataplane_settings_parse(struct dataplane_settings *settings, int argc, char **argv,
			     struct error *error) {
	options_set_defaults(&table, settings);
	int first_operand = options_parse(&table, settings, argc, argv, error);
	if (first_operand < 0)
		return first_operand;
	if (first_operand < argc && argv[first_operand][0] != '-')
		return error_set(error, -EINVAL, "'%s' is not an option; see %s --help",
				 argv[first_operand], table.command);
	settings->eal.arguments = argv + first_operand;
	settings->eal.argument_count = (size_t)(argc - first_operand);
	settings->eal.queue_mbuf_count = settings->polling.packet_buffers;
	const char *fault = find_fault(settings);
	if (fault != NULL)
		return error_set(error, -EINVAL, "%s", fault);
	int status = cpu_list_parse(&settings->eal.workers, settings->polling.cores, error);
	if (status == 0)
		warn_of_shared_cpus(&settings->eal.workers);
	return status;
}

int dataplane_settings_resolve(const struct dataplane_settings *settings,
			       struct udp_service *service, struct error *error) {
	const char *interface = settings->polling.interface;
	struct network_list own = {0};
	int status = 0;
	for (size_t i = 0; i < settings->addresses.count && status == 0; i++)
		status = network_list_parse(&service->addresses, settings->addresses.values[i],
					    error);
	if (status == 0 && interface != NULL)
		status = interface_survey(interface, (unsigned)settings->eal.workers.count, &own,
					  error);
	if (status < 0)
		return status;
	if (interface == NULL)
		own = service->addresses;
	else if (service->addresses.count == 0)
		service->addresses = own;
	service->port = htons((uint16_t)settings->udp_port);
	service->silence_limit_ms = settings->polling.silence_limit_s * 1000;
	return udp_gate_init(&service->gate, &settings->udp, &own, error);
}
