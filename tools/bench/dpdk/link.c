// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/dpdk/link.h"

#include <errno.h>

// Enough for both rings and a burst, and few enough for DPDK's smallest memory.
#define MBUF_COUNT 6143

static int start_dpdk(const struct link_settings *settings, size_t queue_count,
		      struct error *error) {
	if (settings->interface != NULL && settings->vdev != NULL)
		return error_set(error, -EINVAL, "give --interface or --vdev, not both");
	if (settings->interface == NULL && settings->vdev == NULL && settings->eal.count == 0)
		return error_set(error, -EINVAL, "DPDK needs a port; see its options in --help");
	struct eal_plan plan = {
		.mbuf_count = queue_count * MBUF_COUNT,
		.arguments = (char **)settings->eal.values,
		.argument_count = settings->eal.count,
	};
	return eal_start(&plan, error);
}

int link_open(struct port *port, const struct link_settings *settings, size_t queue_count,
	      const struct endpoint *own, unsigned port_count, struct error *error) {
	struct network_list addresses = {.count = 1, .networks[0].address = own->address};
	struct port_plan plan = {
		.interface = settings->interface,
		.vdev = settings->vdev,
		.queue_count = (uint16_t)queue_count,
		.mbuf_count = MBUF_COUNT,
		.addresses = &addresses,
		.first_udp_port = ntohs(own->port),
		.last_udp_port = (uint16_t)(ntohs(own->port) + port_count - 1),
	};
	int status = start_dpdk(settings, queue_count, error);
	return status < 0 ? status : port_open(port, &plan, error);
}
