// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Two subcommands of memlane. Each gets the arguments from its own name on, and returns the exit
// status.

#pragma once

int bench_main(int argc, char **argv);
int pktgen_main(int argc, char **argv);
