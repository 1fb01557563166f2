// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Two subcommands of memlane: `bench` and `pktgen`. Each function gets the arguments from the
// subcommand's name on, and returns the exit status.

#pragma once

struct dpdk_calls;

int bench_main(int argc, char **argv);
int pktgen_main(int argc, char **argv);

// bench_main() for memlane-load, which links DPDK.
int bench_main_with_dpdk(int argc, char **argv, const struct dpdk_calls *dpdk_calls);
