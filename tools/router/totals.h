// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The counters of all workers and of their libmemlane clients, put together.

#pragma once

#include "common/store/counters.h"

#include <memlane.h>

// More than libmemlane has.
#define CLIENT_COUNTER_LIMIT 128
#define SERVER_COUNTER_LIMIT 32

struct totals {
	uint64_t named[COUNTER_LIMIT];
	uint64_t client[CLIENT_COUNTER_LIMIT]; // in the order of memlane_counter_name()
	// For each server of `config`, in the order of memlane_server_counter_name().
	uint64_t (*servers)[SERVER_COUNTER_LIMIT];
	const struct memlane_config *config;
	size_t client_count; // that have been added
};

// Starts at zero. False if memory is short. End with totals_free() in either case.
bool totals_init(struct totals *totals, const struct memlane_config *config);
void totals_free(struct totals *totals);

void totals_add_counters(struct totals *totals, const struct counters *counters);
// The client is of the same config, and its thread is not using it.
void totals_add_client(struct totals *totals, const struct memlane_client *client);

// These two leave gauges out. The configs may differ, since servers are matched by name.
void totals_add(struct totals *totals, const struct totals *other);
void totals_subtract(struct totals *totals, const struct totals *other);

// A client's counter, or 0 if there is none of that name.
uint64_t totals_of_client(const struct totals *totals, const char *name);
uint64_t totals_of_server(const struct totals *totals, size_t server, const char *name);

// Whether this counter of a client or of a server tells the present state, and may go down.
bool library_counter_is_gauge(const char *name);
