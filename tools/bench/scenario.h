// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The scenarios of `memlane bench`, and the set-up that they share. To add a scenario, give it a
// line in BENCH_SCENARIOS and define its struct scenario in one of the scenario_*.c files.

#pragma once

#include "bench/load/flow.h"
#include "bench/load/pipeline.h"
#include "bench/settings.h"
#include "common/net/host_port.h"

#include <pthread.h>

// X(name, summary). The first is the default.
#define BENCH_SCENARIOS(X)                                                            \
	X(get, "gets a second, loss and latency")                                     \
	X(sweep, "the highest rate within a loss and a latency bound")                \
	X(cluster, "gets through libmemlane; --cluster FILE alone chooses it")        \
	X(set, "pipelined sets a second")                                             \
	X(lease, "leases granted a second")                                           \
	X(reconnect, "how soon thousands of clients that connect at once are served") \
	X(herd, "reads of a slow backing store, without leases and with them")        \
	X(density, "how many items a full cache holds")                               \
	X(replay, "the miss ratio on a trace")                                        \
	X(shift, "how soon a full cache follows a change of value size")              \
	X(expiry, "how soon unread items go once they expire")                        \
	X(echo, "answer gets on a DPDK port with no lookup, as the link's limit")

// One run of a scenario.
struct bench {
	struct bench_settings settings;
	struct dataset dataset;
	const struct dpdk_calls *dpdk_calls; // NULL except in memlane-load
	char **arguments; // as given, from "bench" on
	struct progress progress;
	struct pipeline pipeline; // open after bench_connect()
	json_t *report;
	// Set if the server misbehaved. The report still prints, and the exit status is 1.
	struct error server_fault;
};

// What only memlane-load can do, since memlane links no DPDK. See dpdk/main.c.
struct dpdk_calls {
	int (*open_transports)(const struct bench_settings *settings, struct transport **transports,
			       size_t count, struct error *error);
	uint64_t (*count_replies)(struct transport *transport, struct load *load);
	int (*echo)(struct bench *bench, struct span reply, struct error *error);
};

struct scenario {
	struct option_table options;
	int (*run)(struct bench *bench, struct error *error); // fills in the report
	bool connects; // bench_connect() is called before run()
};

#define SCENARIO_DECLARATION(name, summary) extern const struct scenario scenario_##name;
BENCH_SCENARIOS(SCENARIO_DECLARATION)
// `memlane pktgen` is a command of its own, but is set up as a scenario is.
extern const struct scenario scenario_pktgen;

// Fills in the settings and the dataset from a command line, whose first word is not read.
int bench_read_options(struct bench *bench, const struct scenario *scenario, int argc, char **argv,
		       struct error *error);

// A thread and its result. The thread writes `status` and `error`, which others read after joining.
struct bench_thread {
	pthread_t id;
	int status;
	struct error error;
};

// Waits for the thread, and returns the first failure: `status` if it is one, or else the thread's.
int bench_join(const struct bench_thread *thread, int status, struct error *error);

void bench_sleep_ms(uint64_t duration_ms);

static inline double seconds_since(uint64_t start_ns) {
	return (double)(clock_steady_ns() - start_ns) / 1e9;
}

// Returns 0 in memlane-load. In memlane it runs the same command line as memlane-load, in place of
// this process, and returns only if that fails.
int bench_require_dpdk(const struct bench *bench, struct error *error);

int bench_connect(struct bench *bench, struct error *error);

// Acts on the dataset's first `count` entries, through the bench's pipeline.
int bench_apply(struct bench *bench, enum action action, uint64_t count, struct error *error);

// Adds the pipeline's refused writes and wrong values to the report.
void bench_report_faults(struct bench *bench);

// Finds the address of a HOST:PORT from the command line.
int bench_resolve(const char *server, union socket_address *address, struct error *error);

// Sets the flow's target from --target or --server and from --target-mac. Its source is --address,
// or with --interface alone the address that the kernel would send from.
int bench_resolve_flow(struct flow *flow, const struct bench_settings *settings,
		       struct error *error);

// Reads `text`, the value of `option`, into the endpoint's Ethernet address.
int endpoint_parse_mac(struct endpoint *endpoint, const char *option, const char *text,
		       struct error *error);

// The workload is what a load of gets asks for, as WORKLOAD_ROWS describe it.

// Applies --workload to the settings and the dataset, and checks that a get fits its transport.
int workload_resolve(struct bench *bench, struct error *error);

// Each `position` gives another order of keys. End the load with load_destroy().
int workload_create_load(const struct bench *bench, size_t position, struct load **load,
			 struct error *error);

// Stores every key, unless --no-preload is given.
int workload_preload(struct bench *bench, struct error *error);
