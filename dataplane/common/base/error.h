// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The message of a failure: one line for a person, with the cause and what to do about it.

#pragma once

#include "common/base/macros.h"

struct error {
	char text[512];
};

PRINTF_LIKE(2) void error_describe(struct error *error, const char *format, ...);

// Describes the failure and yields `code`, a negative errno, for the caller to return.
#define error_set(error, code, ...)                   \
	({                                            \
		int error_code_ = (code);             \
		error_describe((error), __VA_ARGS__); \
		error_code_ < 0 ? error_code_ : -1;   \
	})
