// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A scenario's results are one JSON object, which prints as it is or as a table.

#pragma once

#include "bench/histogram.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

void report_count(json_t *report, const char *name, uint64_t count);
void report_real(json_t *report, const char *name, double number);
void report_latencies(json_t *report, const struct histogram *latency_ns);

// Null when the denominator is 0.
json_t *report_ratio(double numerator, double denominator);

void report_print(json_t *report, bool as_json);
