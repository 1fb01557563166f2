// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a load of gets asks for, as the options of `get`, `sweep` and `memlane pktgen` describe it.

#pragma once

#include "bench/scenario.h"

#define MULTIGET_LIMIT 1024

// clang-format off
#define WORKLOAD_ROWS \
	{"workload", 0, OPTION_CHOICE, SETTING(workload), WORKLOAD_CHOICES, "uniform", \
	 .help = "etc is zipf with Facebook's sizes, and a set for every 30 gets"}, \
	{"skew", 0, OPTION_REAL, SETTING(skew), "EXPONENT", "0.99", 0, 4, \
	 "of Zipf's law, for zipf and etc"}, \
	KEYS_ROW("100000", UINT32_MAX), \
	LENGTH_ROWS("32"), \
	SIZES_ROW("fixed"), \
	{"multiget", 'm', OPTION_NUMBER, SETTING(multiget), "KEYS", "1", 1, MULTIGET_LIMIT, \
	 "keys in each get"}, \
	{"seed", 0, OPTION_NUMBER, SETTING(seed), "NUMBER", "1", .help = "picks the order of keys"}, \
	{"no-preload", 0, OPTION_FLAG, SETTING(no_preload), \
	 .help = "use the keys that an earlier run stored, with the same sizes"}
#define TARGET_ROWS \
	{"address", 0, OPTION_TEXT, SETTING(link.address), "ADDRESS", \
	 .help = "DPDK: send from this address"}, \
	{"target", 0, OPTION_TEXT, SETTING(link.target), "HOST:PORT", \
	 .help = "DPDK: send gets here, in place of --server"}, \
	{"target-mac", 0, OPTION_TEXT, SETTING(link.target_mac), "MAC", \
	 .help = "DPDK: the Ethernet address of the server or the next hop"}
// clang-format on

// Applies --workload to the settings and the dataset, and checks that a get fits its transport.
int workload_resolve(struct bench *bench, struct error *error);

struct load_plan workload_plan(const struct bench *bench);

// Stores every key, unless --no-preload is given.
int workload_preload(struct bench *bench, struct error *error);
