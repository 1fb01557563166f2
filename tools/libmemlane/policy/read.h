// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Gets, fetches and leases. Each step sends one command, whose answer starts the next step:
//
//   1. the in-process cache, and then each server on the route until one answers;
//   2. after a miss in a cold cluster, a get from the warm one and an add of its value;
//   3. for a fetch that still has no value, the lease, the remote marker, the loader and the fill.

#pragma once

#include "libmemlane/policy/operation.h"

// The first step.
void read_begin(struct operation *operation);

// For a read whose batch has stopped waiting: a get or a lease that has not left yet is not sent.
void read_abandon(struct operation *operation);
