// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Puts each change in the queues of the servers that hold its key.

#pragma once

#include "sync/delivery/queues.h"

// Queues what has been collected of a commit, or of a scan if `commit` is NULL, and then the
// flushes for its loss. `as_deletes` turns sets and tombstones into plain deletes.
int dispatch_changes(struct queues *queues, const struct collector *collector,
		     const struct commit_id *commit, bool as_deletes, struct error *error);
