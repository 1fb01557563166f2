// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Checks of our own invariants. Never of bytes from the network or a file (invariant 5).

#pragma once

#include "common/base/macros.h"

// Logs the condition and aborts. A restart rebuilds the cache's state from the index, whereas
// carrying on could serve a wrong value.
__attribute__((noreturn, cold)) void assert_failed(const char *condition, const char *file,
						   int line);

// On in every build, whatever NDEBUG says.
#define ASSERT(condition) \
	(LIKELY(condition) ? (void)0 : assert_failed(#condition, __FILE__, __LINE__))

// For code that an lcore runs for each get, and for libmemlane, which promises never to end an
// application. It is on with -Ddebug_asserts=true, which the builds with sanitizers set. Otherwise
// the condition is compiled but not evaluated.
#ifdef DEBUG_ASSERTS
#define DEBUG_ASSERT(condition) ASSERT(condition)
#else
#define DEBUG_ASSERT(condition) ((void)sizeof(!(condition)))
#endif
