// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the operator asks of the data plane.

#pragma once

#include "plan/settings.h"
#include "port/eal.h"
#include "udp/responder.h"

struct dataplane_settings {
	const char *store_path;
	const char *vdev;
	struct option_list addresses;
	uint64_t udp_port;
	struct polling_settings polling;
	struct udp_settings udp;
	struct eal_plan eal;
};

int dataplane_settings_parse(struct dataplane_settings *settings, int argc, char **argv,
			     struct error *error);

// Works out the addresses to serve and whom to answer. The MAC is left for the port to give.
int dataplane_settings_resolve(const struct dataplane_settings *settings,
			       struct udp_service *service, struct error *error);
