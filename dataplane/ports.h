// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every port of the data plane, with what stands between it and the responder.

#pragma once

#include "rxtx.h"
#include "settings.h"
#include "udp/responder.h"

struct berth {
	struct port port;
	struct exception exception;
	struct border border;
	bool has_border; // otherwise every frame goes straight to the responder
	const char *interface; // the kernel's side of the port; NULL if none is known
	unsigned interface_index; // as it was when the port was opened
	bool takes_new_addresses; // the settings name none, and so mean all of the interface's

	// netwatch_tick() keeps these current.
	char current_name[IFNAMSIZ]; // of that interface, which may have been renamed
	struct network_list own; // the networks that the port is on, or has been on
	struct network_list served; // the addresses to answer at
	uint32_t mtu_bytes; // the link's
	struct path_mtus mtus;
};

// Writer: the main thread.
struct harbor {
	struct layout layout;
	struct berth berths[PORT_LIMIT];
	size_t open_count;
};

// Makes the layout's queues those that its interface has now, and checks the interface.
int harbor_fit_interface(struct harbor *harbor, const struct host *host, struct error *error);

// Checks that the host is ready for the layout, and finds an interface's addresses.
int harbor_survey(struct harbor *harbor, const struct dataplane_settings *settings,
		  const struct host *host, struct error *error);

// Starts DPDK and the ports. After a failure, the process is to exit.
int harbor_open(struct harbor *harbor, const struct dataplane_settings *settings,
		struct error *error);
void harbor_close(struct harbor *harbor);

// Whom each port answers, and how. NULL on failure. The ports share one set of rate accounts: a
// new one, unless `throttle` gives the last services' own.
struct udp_service *services_create(const struct harbor *harbor,
				    const struct dataplane_settings *settings,
				    struct throttle *throttle, struct error *error);
void services_destroy(struct udp_service *services);
