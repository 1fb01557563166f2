// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_describe(struct error *error, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
}
