// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The loads of one benchmark, a thread and a transport for each core, and the writer beside them.

#pragma once

#include "bench/workload.h"
#include "common/topology/cpus.h"

#include <pthread.h>

#define SOURCE_PORT_LIMIT 4096

// clang-format off
#define FLEET_ROWS \
	COMMON_ROWS, \
	{"transport", 't', OPTION_CHOICE, SETTING(transport), TRANSPORT_CHOICES, "udp", \
	 .help = "how gets travel; sets always go over TCP"}, \
	WORKLOAD_ROWS, \
	{"write-share", 0, OPTION_REAL, SETTING(write_share), "SHARE", NULL, 0, 1, \
	 "make this share of the requests sets, of the keys that are read"}, \
	{"cores", 0, OPTION_TEXT, SETTING(cores), "LIST", \
	 .help = "run a load on each of these CPUs, as in 2,4-7; by default one, unpinned"}, \
	{"ports", 0, OPTION_NUMBER, SETTING(ports), "COUNT", "1", 1, SOURCE_PORT_LIMIT, \
	 "UDP source ports for each load, to reach all of a server's queues"}, \
	{"window", 'w', OPTION_NUMBER, SETTING(window), "GETS", "64", 1, LOAD_REQUEST_LIMIT / 2, \
	 "closed loop: how many gets each load keeps unanswered"}, \
	{"timeout-ms", 0, OPTION_NUMBER, SETTING(timeout_ms), "MILLISECONDS", "250", 1, 60000, \
	 "when a get over UDP counts as lost"}, \
	{"interface", 0, OPTION_TEXT, SETTING(link.interface), "NAME", \
	 .help = "DPDK: use this interface and its address, through AF_XDP"}, \
	LINK_ROWS, \
	TARGET_ROWS
// clang-format on

struct member {
	struct load *load;
	struct transport *transport;
	struct progress *progress; // the first member's alone
	pthread_t thread;
	struct error error;
	int status;
};

struct fleet {
	struct bench *bench;
	struct cpu_list cpus; // empty for one load that is not pinned
	size_t count;
	struct member members[CPU_LIST_LIMIT];
	// Of the last run, over all loads.
	struct load_tally tally;
	uint64_t sets;
	double seconds;
};

// Checks the settings, opens the transports and stores the keys. Close the fleet either way.
int fleet_open(struct fleet *fleet, struct bench *bench, struct error *error);
void fleet_close(struct fleet *fleet);

// One run, at `rate` gets a second in all, or in a closed loop if that is 0. If the server did
// wrong, it sets the bench's fault.
int fleet_run(struct fleet *fleet, uint64_t rate, struct error *error);

// Of the last run: the gets that were sent a second, and whether those come close to `rate`.
uint64_t fleet_offered_rate(const struct fleet *fleet);
bool fleet_kept_pace(const struct fleet *fleet, uint64_t rate);

// Warns if the last run missed keys that the fleet had stored.
void fleet_warn_of_misses(const struct fleet *fleet);
