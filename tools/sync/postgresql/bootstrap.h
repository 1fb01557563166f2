// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads a table of PostgreSQL for delivery/scan.h.

#pragma once

#include "sync/delivery/queues.h"

int postgresql_scan(struct queues *queues, const struct rule *rule, struct error *error);
