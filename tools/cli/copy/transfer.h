// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Copies keys. For each it takes a lease at the target, then reads the source, then fills the
// lease. A write or a flush that reaches the target in between voids the lease, and one that
// reached it earlier has reached the source too, if clients write there first. Only a key without a
// value has a lease to give, so nothing is overwritten. A lease that is never filled ends by
// itself.

#pragma once

#include "cli/copy/job.h"

// Lists the source's keys that are to be copied.
int transfer_list(struct job *job, struct key_list *list, struct error *error);

int transfer_run(struct job *job, struct key_list *list, const char *stage, struct error *error);
