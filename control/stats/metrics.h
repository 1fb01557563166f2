// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What `stats` says, in Prometheus's text format.

#pragma once

#include "stats/reports.h"

void metrics_print(struct reports *reports, bool healthy, struct buffer *page);
