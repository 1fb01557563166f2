// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A limit on the reply bytes that each source address draws, in a fixed amount of memory. Sources
// whose hashes collide share a budget. All the threads of a process may use one throttle.

#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

struct throttle;

// NULL if there is no memory. End it with free().
struct throttle *throttle_create(uint64_t bytes_per_second);

// A source may run one second ahead of its rate. The reply that takes it past that is still sent,
// so a low limit slows a large value down and does not shut it out.
bool throttle_allows(struct throttle *throttle, const struct in6_addr *source, uint64_t now_ms);
void throttle_charge(struct throttle *throttle, const struct in6_addr *source, uint64_t now_ms,
		     uint64_t bytes);
