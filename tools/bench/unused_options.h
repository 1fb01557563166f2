// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Options that a scenario has, but that another option leaves without effect. A run that ignored
// them would measure something else than was asked for.

#pragma once

#include "bench/scenario.h"

// Refuses the first such option on the line. The bench's settings and dataset are complete.
int unused_options_refuse(const struct bench *bench, const struct command_line *line,
			  struct error *error);
