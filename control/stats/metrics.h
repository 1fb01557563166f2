// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The /metrics page, in Prometheus's text format. It comes from the same tables as `stats` does;
// groups.h says where they are.

#pragma once

#include "stats/groups.h"

void metrics_print(struct stats_source *source, struct cache_worker *worker, bool healthy,
		   struct buffer *page);
