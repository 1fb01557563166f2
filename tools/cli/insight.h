// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What `memlane audit` and `memlane hot` share: each asks for one group of stats, and prints it for
// a person or as JSON.

#pragma once

#include "cli/group.h"

struct insight_command {
	const char *name; // "memlane audit"
	const char *summary;
	struct stats_group group;
	void (*complete)(json_t *report); // sees every row, before any are cut; may be NULL
	void (*print)(const json_t *report);
};

int insight_command_main(const struct insight_command *command, int argc, char **argv);
