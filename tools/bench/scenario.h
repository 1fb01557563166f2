// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What `memlane bench` can do, and what it gives each scenario to work with.

#pragma once

#include "bench/load.h"
#include "bench/pipeline.h"
#include "bench/report.h"
#include "bench/settings.h"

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

struct bench;

// What only memlane-load can do, since memlane links no DPDK.
struct dpdk_services {
	int (*open_transports)(const struct bench_settings *settings, struct transport **transports,
			       size_t count, struct error *error);
	uint64_t (*count_replies)(struct transport *transport, struct load *load);
	// Answers every request with `reply` until a signal or the end of --seconds.
	int (*echo)(struct bench *bench, struct span reply, struct error *error);
};

struct bench {
	struct bench_settings settings;
	struct dataset dataset;
	const struct dpdk_services *dpdk; // NULL in memlane
	char **arguments; // as given, from "bench" on
	struct progress progress;
	struct pipeline pipeline; // after bench_connect()
	json_t *report;
	struct error fault; // if set, the server did wrong: the report prints, and the run fails
};

struct scenario {
	struct option_table options;
	int (*run)(struct bench *bench, struct error *error);
};

#define SCENARIO_DECLARATION(name, summary) extern const struct scenario scenario_##name;
BENCH_SCENARIOS(SCENARIO_DECLARATION)

// Runs a scenario, or if that is NULL the one that the arguments name. Returns the exit status.
int bench_run(const struct scenario *scenario, int argc, char **argv,
	      const struct dpdk_services *dpdk);

// Returns 0 where bench->dpdk is set. Elsewhere it hands the command to memlane-load, and returns
// only if that fails.
int bench_require_dpdk(const struct bench *bench, struct error *error);

int bench_connect(struct bench *bench, struct error *error);

// Connects to a server that is about to be filled, and learns its size.
int bench_connect_to_fill(struct bench *bench, uint64_t *limit_bytes, struct error *error);

// Writes entries from `*next` on, until their keys and values alone are more than the server holds.
int bench_fill(struct bench *bench, const struct dataset *dataset, uint64_t limit_bytes,
	       uint64_t *next, struct error *error);

// Adds the pipeline's refused writes and wrong values to the report.
void bench_report_faults(struct bench *bench);

void bench_sleep_ms(uint64_t duration_ms);
