// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What differs between two readings of one table's options. A list of names ends in NULL.

#pragma once

#include "common/base/options.h"

bool option_is_among(const struct option_row *row, const char *const *names);

// The size of the field that the option fills.
size_t option_field_bytes(const struct option_row *row);

// Warns of each change that a reload cannot apply.
void options_report_changes(const struct option_table *table, const char *const *reloadable_names,
			    const void *running, const void *fresh);
