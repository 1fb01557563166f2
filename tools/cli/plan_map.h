// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane plan --server: proposes a map from the measured load of each queue.

#pragma once

#include "common/net/credentials.h"

#include <stdint.h>

struct map_request {
	const char *server;
	struct credential_settings credentials;
	uint64_t duration_s;
	const char *cores; // NULL for those that poll now
};

// All that it prints but the line with the map is a comment. `root` is as for host_load().
int plan_map_print(const struct map_request *request, const char *root, struct error *error);
