// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A path, a name or a prefix may be any text, so a typo in one would become part of it, and nothing
// would fail. This finds the likely typos.

#pragma once

#include "common/base/options.h"

// `row` is the key's row in `table`. Quotes around a value say that its punctuation is meant.
int config_check_value(const char *value, bool quoted, const struct option_table *table,
		       const struct option_row *row, struct error *error);
