// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The figures of `memlane top`. A sample is a server's stats at one moment. Two samples make a
// view: a JSON object of rates, which docs/monitoring.md describes.

#pragma once

#include "cli/stats.h"

// A question's `ask`. A group that the server refuses stays empty: memcached has only the general
// one, and memlane's -X forbids those that show keys.
int sample_take(const void *context, struct remote *remote, json_t *sample, struct error *error);

json_t *view_of_samples(const json_t *before, const json_t *after);

// Takes over a survey's entries, each with its server's view merged into it, as `servers`.
json_t *view_of_cluster(json_t *entries);

// Completes a view of either kind, and keeps `count` rows of each list of keys, prefixes or
// clients.
void view_finish(json_t *view, size_t count);

// For a view, or for the general stats.
static inline bool is_router(const json_t *figures) {
	return field_number(figures, "router") != 0;
}
