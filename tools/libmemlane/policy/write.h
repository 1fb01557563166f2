// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every request but gets and fetches. A write goes to each copy in the key's own server pool, and
// to wherever this client may read the key instead. A failure can change where that is, so the plan
// is made again each time that all answers are in.
//
// A write is *late* once its batch has stopped waiting for it. It carries on, as dropping it could
// leave an old value. To bound the memory of late writes, new ones are refused instead.

#pragma once

#include "libmemlane/policy/operation.h"

// Schedules `step` for when this client's earlier writes of the key have ended, late ones too.
// Otherwise a datagram could overtake a write on TCP, or a direct write one that goes through a
// router.
void schedule_after_writes(struct operation *operation, operation_step *step);

// Takes a new write, and schedules its first step.
void write_submit(struct operation *operation);

// For a write whose batch has stopped waiting, and has set its result.
void write_abandon(struct operation *operation);

// Frees what a write holds besides the operation itself.
void write_free(struct operation *operation);
