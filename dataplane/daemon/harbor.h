// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every port of the data plane, with what stands between it and the responder.

#pragma once

#include "border.h"
#include "settings.h"
#include "udp/responder.h"

struct berth {
	struct port port;
	struct exception exception;
	struct border border;
	bool has_border; // otherwise every frame goes straight to the responder
	struct network_list own; // the networks that the port is on
};

// Writer: the main thread.
struct harbor {
	struct layout layout;
	struct berth berths[PORT_LIMIT];
	size_t open_count;
};

// Checks that the host is ready for the layout, and finds an interface's addresses.
int harbor_survey(struct harbor *harbor, const struct dataplane_settings *settings,
		  const struct host *host, struct error *error);

// Starts DPDK and the ports. After a failure, the process is to exit.
int harbor_open(struct harbor *harbor, const struct dataplane_settings *settings,
		struct error *error);
void harbor_close(struct harbor *harbor);

// Whom each port answers, and how. NULL on failure. The ports share one set of rate accounts.
struct udp_service *services_create(const struct harbor *harbor,
				    const struct dataplane_settings *settings, struct error *error);
void services_destroy(struct udp_service *services);
