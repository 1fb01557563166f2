// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// ThreadSanitizer cannot see inside liburcu. These tell it that a reader's quiescent state comes
// before the end of a grace period, and are nothing in any other build.

#pragma once

#if defined(__SANITIZE_THREAD__)
#define THREAD_SANITIZER 1
#elif defined(__has_feature)
#define THREAD_SANITIZER __has_feature(thread_sanitizer)
#else
#define THREAD_SANITIZER 0
#endif

#if THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#define sanitizer_release(address) __tsan_release(address)
#define sanitizer_acquire(address) __tsan_acquire(address)
#else
#define sanitizer_release(address) ((void)(address))
#define sanitizer_acquire(address) ((void)(address))
#endif
