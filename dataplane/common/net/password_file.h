// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memcached's file of passwords, with USER:PASSWORD on each line. No message shows any of its text.

#pragma once

#include "common/base/error.h"
#include "common/base/span.h"

#define PASSWORD_FILE_LIMIT_BYTES (64 * KIBIBYTE)
#define PASSWORD_LINE_LIMIT_BYTES 1024

typedef void password_visitor(void *context, struct span user, struct span password);

// Visits each entry in order. It fails on a file without any, or at the first line with a mistake.
int password_file_read(const char *path, password_visitor *visit, void *context,
		       struct error *error);
