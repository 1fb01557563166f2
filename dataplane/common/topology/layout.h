// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The ports, addresses and queues that the settings come to on a host.

#pragma once

#include "common/net/network.h"
#include "common/topology/map.h"

#include <stdio.h>

#define EXCEPTION_NAME_FORMAT EXCEPTION_NAME_PREFIX "%zu"
#define EXCEPTION_MBUFS 4095

enum port_kind {
	PORT_INTERFACE, // the kernel's, shared through AF_XDP
	PORT_PCI, // DPDK's alone
	PORT_BIFURCATED, // a PCI device that DPDK and the kernel drive together
	PORT_VIRTUAL,
};

struct layout_port {
	enum port_kind kind;
	// The settings' own text, with any arguments. NULL if only EAL's arguments name it.
	const char *device;
	char name[STATUS_NAME_BYTES];
	bool has_exception;
	struct network_list addresses; // may be empty on an interface, for all of its own
};

struct layout {
	struct queue_map map;
	struct layout_port ports[PORT_LIMIT]; // as many as the map has
};

// It needs no device to be ready, or even present. `config` is the file behind the settings, which
// may be empty.
int layout_resolve(struct layout *layout, const struct polling_settings *settings,
		   const struct config *config, const struct host *host, struct error *error);

// A line for each port, with its queues as --map would give them.
void layout_print(const struct layout *layout, FILE *stream);

// Writes a PCI address in full and in lower case. False if the text does not start with one.
bool pci_name_read(const char *text, char name[STATUS_NAME_BYTES]);
bool pci_is_bifurcated(const struct host *host, const char *name);

static inline bool port_is_pci(const struct layout_port *port) {
	return port->kind == PORT_PCI || port->kind == PORT_BIFURCATED;
}

// What an mbuf needs for a frame, with its headroom and two VLAN tags. Some NICs round down to KiB.
static inline size_t frame_room_bytes(uint64_t mtu_bytes) {
	return 128 + MAX(roundup(mtu_bytes + 26, KIBIBYTE), 2 * KIBIBYTE);
}
