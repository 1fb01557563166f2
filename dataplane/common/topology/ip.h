// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#pragma once

#include "common/base/error.h"

// Runs ip(8), with the arguments cut at spaces and no shell.
PRINTF_LIKE(2) int run_ip(struct error *error, const char *format, ...);
