// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The router's answers to `stats`, /metrics and /health.

#pragma once

#include "router/router.h"

// For struct router_service.
bool stats_print_group(struct router_service *service, struct span group, stat_emitter *emit,
		       void *context);
void stats_reset(struct router_service *service);

// For struct metrics_endpoint, with the router as their context.
bool stats_print_metrics(void *router, struct buffer *page);
bool stats_print_health(void *router, struct buffer *page);
