// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-load: `memlane bench` with DPDK linked in. memlane runs it when a scenario needs that.

#include "bench/dpdk/transport.h"

int main(int argc, char **argv) {
	static const struct dpdk_services services = {dpdk_transports_open, dpdk_count_replies,
						      dpdk_echo};
	return bench_run(NULL, argc, argv, &services);
}
