// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The life of every request but gets, fetches and leases: its place among the client's other
// requests for its key, and its memory. write_plan.h says where it goes.
//
// A write is *late* once its batch has stopped waiting for it. It carries on, as dropping it could
// leave an old value. To bound the memory of late writes, new ones turn into queued deletes.

#pragma once

#include "libmemlane/policy/operation.h"

// Schedules `step` for when this client's earlier writes of the key have ended, late ones too.
// Otherwise a datagram could overtake a write on TCP, or a direct write one that goes through a
// router.
void schedule_after_writes(struct operation *operation, operation_step *step);

// Schedules that step at once, for a read that has been abandoned and so will only end.
void stop_waiting_for_writes(struct operation *operation);

// Takes a new write, and schedules its first step.
void write_submit(struct operation *operation);

// For a write whose batch has stopped waiting, and has set its result.
void write_abandon(struct operation *operation);

// Frees what a write holds besides the operation itself.
void write_free(struct operation *operation);
