// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The data plane's receive queues and ports, from what it publishes in the store
// (common/store/status.h): `stats queues`, `stats ports`, their metrics, and their part of the
// health check. The counts start when the data plane does, and `stats reset` leaves them.

#pragma once

#include "cache/cache.h"
#include "common/server/stat_writer.h"

// What is known of the data plane at one moment. Its status stays in the store after it has ended.
struct dataplane_view {
	const struct store *store;
	bool is_running; // it holds its lock on the store
	// It runs, or has run since this control plane started. Otherwise the status is of an
	// earlier time, and no queue or port is shown.
	bool has_run;
	bool is_attached; // it runs, and has not said that its port is closed
};

// `started_ms` is when this control plane started, on the steady clock.
struct dataplane_view dataplane_view_of(const struct store *store, uint64_t started_ms);

void dataplane_print_queues(const struct dataplane_view *view, const struct stat_writer *writer);
void dataplane_print_ports(const struct dataplane_view *view, const struct stat_writer *writer);
void dataplane_print_metrics(const struct dataplane_view *view, struct buffer *page);
// Appends a line for each fault of a data plane that is running.
void dataplane_print_faults(const struct dataplane_view *view, struct buffer *faults);
