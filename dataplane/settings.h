// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The data plane's settings. It reads the control plane's flags and file, with its own options
// beside them.

#pragma once

#include "common/config/control_settings.h"
#include "common/config/dataplane_settings.h"

struct settings {
	struct control_settings control;
	struct dataplane_settings dataplane;
	uint16_t first_udp_port;
	uint16_t last_udp_port;
};

// End with control_settings_free(), also after a failure.
int settings_load(struct settings *settings, int argc, char **argv, struct error *error);

// Warns of each of the data plane's own keys that differs, and that a reload does not apply. The
// control plane warns likewise of the keys that the two share.
struct option_names settings_report_changes(const struct settings *started,
					    const struct settings *fresh);
