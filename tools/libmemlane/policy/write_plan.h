// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Which servers a write goes to, and with what command.
//
// A set or a delete goes to each replica in the key's own server pool, and to the one that reads
// use in its place. What depends on the present value, such as an incr, goes to the first replica
// alone. Then the key is deleted wherever else a client might read it: in the other replicas, the
// gutter, the clusters to fall back to or to warm from, and the servers that owned it under an
// earlier cluster file. A failure can change where that is, so the plan is made again each time
// that all answers are in.

#pragma once

#include "libmemlane/policy/operation.h"

// Starts the first deliveries.
void write_plan_begin(struct operation *operation);

// Call it next, and again whenever all deliveries have their answers. The write is over once this
// leaves none outstanding.
void write_plan_continue(struct operation *operation);

// The status of a write that is over. It also completes the result.
enum memlane_status write_plan_end(struct operation *operation);

// Sends nothing, but queues a delete for every server that may have the key.
void write_plan_queue_deletes(struct operation *operation);

// Whether two writes of one key take effect in order even if the second begins before the first
// ends.
bool write_plan_keeps_order(const struct operation *first, const struct operation *second);
