// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Writes settings as lines that config_load() reads back to the same values.

#pragma once

#include "common/base/options.h"
#include "common/base/span.h"

#include <stdio.h>

void config_print_text(FILE *stream, const char *key, struct span value);

// A line for the row's field, or one for each value of a list. A comment says if it is not set.
void config_print_row(FILE *stream, const struct option_row *row, const void *settings);
