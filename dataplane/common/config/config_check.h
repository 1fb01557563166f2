// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A path, a name or a prefix may be any text, so a slip in writing one would become part of it, and
// nothing would fail. This finds the likely slips.

#pragma once

#include "common/config/config.h"

// `row` is the entry's row in `table`. Quotes around a value say that its punctuation is meant.
int config_check_value(const struct config_entry *entry, const struct option_table *table,
		       const struct option_row *row, struct error *error);
