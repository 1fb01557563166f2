// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The threads that load a server: one load of gets for each of --cores, each with its own
// transport, and threads that send sets. They take no lock. The main thread reads a thread's
// results only after joining it.

#pragma once

#include "bench/scenario.h"
#include "common/topology/cpus.h"

#define SOURCE_PORT_LIMIT 4096

// clang-format off
#define LOAD_THREADS_ROWS \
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
	{"interface", 0, OPTION_TEXT, SETTING(dpdk.interface), "NAME", \
	 .help = "DPDK: use this interface and its address, through AF_XDP"}, \
	DPDK_PORT_ROWS, \
	TARGET_ROWS
// clang-format on

struct load_thread {
	struct bench_thread thread;
	struct load *load;
	struct transport *transport;
	struct progress *progress; // NULL in all but the first
};

struct load_threads {
	struct bench *bench;
	struct cpu_list cpus; // empty for one load that is not pinned
	size_t count;
	struct load_thread each[CPU_LIST_LIMIT];
	// The totals of the last run.
	struct load_counts counts;
	uint64_t sets;
	double seconds;
	uint64_t offered_rate; // the gets that were sent a second
	bool kept_rate; // whether that came close to the rate asked for
};

// Sends pipelined sets over one TCP connection. Its owner fills in the fields before `thread`.
struct set_thread {
	const struct bench *bench;
	struct popularity popularity;
	uint64_t random;
	// How many sets the thread should have sent by now. NULL for no limit.
	uint64_t (*count_due)(const void *context);
	const void *context;

	struct bench_thread thread;
	_Atomic bool stopping; // written by the owner, in set_thread_stop()
	struct pipeline pipeline; // the owner may read its counts after set_thread_stop()
};

// Checks the settings, opens the transports and stores the keys. Close the threads either way.
int load_threads_open(struct load_threads *threads, struct bench *bench, struct error *error);
void load_threads_close(struct load_threads *threads);

// One run, at `rate` gets a second in all, or in a closed loop if that is 0. With --write-share a
// set thread runs too. If the server misbehaves, this sets the bench's `server_fault`.
int load_threads_run(struct load_threads *threads, uint64_t rate, struct error *error);

// Warns if the last run missed keys that load_threads_open() had stored.
void load_threads_warn_of_misses(const struct load_threads *threads);

int set_thread_start(struct set_thread *sets, struct error *error);

// Fails if the thread did.
int set_thread_stop(struct set_thread *sets, struct error *error);
