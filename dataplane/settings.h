// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the operator asks of the data plane. It reads the flags and the file of the control plane,
// with its own options beside them.

#pragma once

#include "common/config/control_settings.h"
#include "common/config/dataplane_settings.h"

struct dataplane_settings {
	struct control_settings shared;
	struct polling_settings polling;
	uint16_t first_udp_port;
	uint16_t last_udp_port;
};

// End with control_settings_free() on `shared`, also after a failure.
int dataplane_settings_load(struct dataplane_settings *settings, int argc, char **argv,
			    struct error *error);

// Warns of each key of [dataplane] that has changed and takes a restart. The control plane does so
// for the keys that the two share.
void dataplane_settings_report_changes(const struct dataplane_settings *running,
				       const struct dataplane_settings *fresh);
