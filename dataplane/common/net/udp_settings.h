// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The UDP options, which both planes take. Their rows are in config/control_options.h.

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
	bool needs_allow_list; // TCP has TLS or passwords, which UDP would bypass
};
