// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The UDP options, which both planes take.

#pragma once

#include "common/base/options.h"

#define UDP_REPLY_CEILING_BYTES (2 * MEBIBYTE)

struct udp_settings {
	struct option_list allow;
	uint64_t source_limit_bytes;
	uint64_t reply_limit_bytes;
	uint64_t key_limit;
	uint64_t port_count;
	bool writes;
};

// Rows for a table whose settings hold a struct udp_settings at the offset `base`.
// The longest reply by default, 89 datagrams, fits Linux's default receive buffer, which PHP uses.
// clang-format off
#define UDP_OPTION_ROWS(base) \
	{"udp-allow", 0, OPTION_LIST, (base) + offsetof(struct udp_settings, allow), "NETWORKS", \
	 NULL, 0, 0, "answer UDP from these networks, in place of the interface's own"}, \
	{"udp-source-limit", 0, OPTION_BYTES, \
	 (base) + offsetof(struct udp_settings, source_limit_bytes), "BYTES", "0", 0, 0, \
	 "UDP reply bytes a second for each source address; 0 for no limit"}, \
	{"udp-reply-limit", 0, OPTION_BYTES, \
	 (base) + offsetof(struct udp_settings, reply_limit_bytes), "BYTES", "120k", \
	 2 * KIBIBYTE, UDP_REPLY_CEILING_BYTES, "the longest UDP reply"}, \
	{"udp-key-limit", 0, OPTION_NUMBER, (base) + offsetof(struct udp_settings, key_limit), \
	 "KEYS", "1024", 1, 32768, "the most keys in one UDP request"}, \
	{"udp-port-count", 0, OPTION_NUMBER, (base) + offsetof(struct udp_settings, port_count), \
	 "COUNT", "1", 1, 64, "serve this many UDP ports in a row, as for one a queue"}, \
	{"udp-writes", 0, OPTION_FLAG, (base) + offsetof(struct udp_settings, writes), NULL, \
	 NULL, 0, 0, "accept writes over UDP, where a source address can be forged"}
// clang-format on
