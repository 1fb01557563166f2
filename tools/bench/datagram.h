// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A load's requests and replies in memcached's UDP framing.

#pragma once

#include "bench/load.h"
#include "common/net/datagram.h"

// Writes the next request and returns its length, which is DATAGRAM_LIMIT_BYTES at most.
size_t datagram_issue(struct load *load, char *datagram);

// A reply may be numbered as one message or, as memcached does, as one message for each key. A
// datagram that is missing or out of order loses the request, as it does for real clients.
void datagram_take(struct load *load, struct span datagram);

// The same for up to LOAD_BURST datagrams, and much quicker when each is one whole hit.
void datagram_take_burst(struct load *load, const struct span *datagrams, unsigned count);
