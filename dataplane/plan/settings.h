// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The options of the data plane that `memlane up` takes too, and passes on.

#pragma once

#include "base/options.h"

struct polling_settings {
	const char *interface;
	const char *cores;
	bool spin;
	uint64_t idle_sleep_us;
	uint64_t silence_limit_s;
	uint64_t packet_buffers;
};

// Rows for a table whose settings hold a struct polling_settings at the offset `base`.
// clang-format off
#define POLLING_FIELD(base, field) ((base) + offsetof(struct polling_settings, field))
#define POLLING_OPTION_ROWS(base) \
	{"interface", 0, OPTION_TEXT, POLLING_FIELD(base, interface), "NAME", NULL, 0, 0, \
	 "take our UDP from this interface through AF_XDP, and leave the rest to the kernel"}, \
	{"cores", 0, OPTION_TEXT, POLLING_FIELD(base, cores), "LIST", NULL, 0, 0, \
	 "the CPU that polls each queue, as in 2,4-7"}, \
	{"spin", 0, OPTION_FLAG, POLLING_FIELD(base, spin), NULL, NULL, 0, 0, \
	 "keep polling when idle, for the lowest latency"}, \
	{"idle-sleep", 0, OPTION_NUMBER, POLLING_FIELD(base, idle_sleep_us), "MICROSECONDS", \
	 "500", 1, 10000, "the longest that an idle lcore sleeps"}, \
	{"silence-limit", 0, OPTION_SECONDS, POLLING_FIELD(base, silence_limit_s), "SECONDS", \
	 "10", 1, 86400, "stop answering once the control plane has been silent this long"}, \
	{"packet-buffers", 0, OPTION_NUMBER, POLLING_FIELD(base, packet_buffers), "COUNT", \
	 "8191", 64, 1048575, "mbufs for each queue"}
// clang-format on
