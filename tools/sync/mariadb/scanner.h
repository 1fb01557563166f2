// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Bootstraps: scans of whole tables into the caches, beside the changes from the log.

#pragma once

#include "sync/ledger.h"

struct scanner {
	struct ledger *ledger;
};

// Scans each table when it is due, until the daemon stops.
void scanner_run(struct scanner *scanner);

// Whether a scan is due or under way. Needs the dispatcher's lock.
bool scanner_has_work(const struct scanner *scanner);
