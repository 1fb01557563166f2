// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Measures how busy each queue of a running server is.

#pragma once

#include "cli/plan_balance.h"
#include "common/net/credentials.h"

struct measurement {
	size_t queue_count;
	struct measured_queue {
		unsigned port; // its position, as in a map
		unsigned number;
		int port_node;
		unsigned cpu;
		int cpu_node;
		unsigned load; // out of FULL_LOAD
	} queues[BALANCE_QUEUE_LIMIT]; // by port and number
};

// Reads `stats queues` twice, this far apart. Refuses a server on which no queue is being polled.
int measure_queues(struct measurement *measurement, const char *server,
		   const struct credential_settings *credentials, unsigned duration_s,
		   struct error *error);
