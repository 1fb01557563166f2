// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the operator asks of `memlane up`, and the command lines that follow from it.

#pragma once

#include "cli/plane.h"
#include "common/config/control_settings.h"
#include "common/config/dataplane_settings.h"
#include "common/net/network.h"

struct up_settings {
	struct control_settings control;
	struct polling_settings polling;
	bool sandbox;

	unsigned queue_count;
	char default_cores[16];
	uint64_t udp_port;
	struct network_list addresses; // those that both planes serve
};

// End with control_settings_free(), also after a failure.
int up_settings_load(struct up_settings *settings, int argc, char **argv, struct error *error);

// Checks the interface, once it exists, and finds the addresses.
int up_settings_resolve(struct up_settings *settings, struct error *error);

void up_settings_write_control(const struct up_settings *settings, struct plane *plane);
void up_settings_write_data(const struct up_settings *settings, struct plane *plane);
