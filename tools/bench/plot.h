// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A sweep's latency against its load, drawn by gnuplot.

#pragma once

#include "common/base/error.h"

#include <jansson.h>

// Finds out whether a plot could be written, so that a sweep does not run in vain.
int plot_check(const char *path, struct error *error);

// Writes SVG. Each of `steps` has gets_per_second and the latencies of a report.
int plot_write(const char *path, const json_t *steps, struct error *error);
