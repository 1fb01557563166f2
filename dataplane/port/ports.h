// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// All the ports of the data plane: checks that the host is ready for them, starts DPDK, and opens
// each with its exception path.
//
// Only the main thread uses these structures, so there is no lock. Workers get copies of what they
// need, and a pointer to the port's struct exception.

#pragma once

#include "common/net/path_mtu.h"
#include "port/exception.h"

struct served_port {
	const struct port_spec *spec;
	struct port dpdk;
	struct exception exception; // if the spec has one
	// The kernel's side of the port, as it was at the opening: the interface under AF_XDP, or
	// the exception path's. NULL if none is known.
	const char *interface;
	unsigned interface_index;
	bool takes_new_addresses; // the settings name none, and so mean all of the interface's

	// net_monitor.c keeps these current.
	char current_name[IFNAMSIZ]; // of the interface, which may have been renamed
	bool was_removed;
	struct network_list networks; // those that the port is on, or has been on
	struct network_list addresses; // those to answer at
	uint32_t mtu_bytes; // the link's
	struct path_mtus path_mtus;

	// port_stats.c keeps these. The arrays are by queue.
	bool link_was_down;
	struct queue_status *queue_status[PORT_QUEUE_LIMIT]; // in the store
	uint64_t polls_seen[PORT_QUEUE_LIMIT];
};

// The caller sets the fields before `open_count`. A reload changes none of them.
struct ports {
	const struct dataplane_settings *settings;
	struct host host;
	struct port_map map;
	uint16_t first_udp_port;
	uint16_t last_udp_port;

	size_t open_count;
	struct served_port list[PORT_LIMIT];
	uint64_t stats_start_cycles;
};

// Checks the interface under AF_XDP, and gives the map as many queues as the interface has now.
int ports_adapt_to_interface(struct ports *ports, struct error *error);

// Checks the devices and the huge pages without changing any, and reads an interface's addresses.
int ports_check(struct ports *ports, struct error *error);

// Starts DPDK and the ports. After a failure, the process is to exit.
int ports_open(struct ports *ports, struct error *error);
void ports_close(struct ports *ports);
