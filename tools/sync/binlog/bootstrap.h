// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads a table of MariaDB or MySQL for delivery/scan.h.

#pragma once

#include "sync/delivery/queues.h"

int bootstrap_scan(struct queues *queues, const struct rule *rule, struct error *error);
