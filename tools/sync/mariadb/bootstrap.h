// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A bootstrap scans a whole table into the caches while the log is being followed. It goes through
// the primary key in chunks, one short query each, so it holds no snapshot and no lock.

#pragma once

#include "sync/delivery/queues.h"

// Returns once every server that is up has had the rows. -ECANCELED if the daemon stops first.
int bootstrap_scan(struct queues *queues, const struct rule *rule, struct error *error);
