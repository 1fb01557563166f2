// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A server as a cluster file names it.

#pragma once

#include "common/net/host_port.h"

// Reads HOST, HOST:PORT or HOST:PORT:WEIGHT. The host stays as it is spelled, which ketama hashes.
int server_address_parse(struct host_port *name, uint32_t *weight, struct span text,
			 struct error *error);
