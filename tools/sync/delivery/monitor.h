// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Shows an operator how delivery is going: the /metrics page, and the checks behind its figures on
// staleness, which look for sampled changes in the caches. It runs on the main thread.

#pragma once

#include "sync/delivery/queues.h"

// NULL if memory is short.
struct monitor *monitor_open(struct queues *queues, struct memlane_client *client);
void monitor_close(struct monitor *monitor);

// Starts the checks that are due.
void monitor_run(struct monitor *monitor);

// A metrics_page_printer, whose context is the monitor.
bool monitor_print_metrics(void *context, struct buffer *page);
