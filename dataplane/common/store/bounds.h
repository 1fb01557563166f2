// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Bounds that the store's format sets.

#pragma once

#include "common/base/macros.h"

#define STORE_MINIMUM_BYTES (2 * MEBIBYTE)
// A resize keeps the size of the pages, and leaves as many as the smallest store has.
#define STORE_FEWEST_PAGES 64
// A list link holds a chunk's number in 32 bits, and the smallest chunk is 64 bytes.
#define STORE_LIMIT_BYTES (256 * GIBIBYTE)

#define KEY_LIMIT_BYTES 250
// The protocol reads a larger exptime as a Unix time.
#define EXPTIME_RELATIVE_LIMIT_S (30 * 24 * 3600)
#define VALUE_LIMIT_BYTES (128 * MEBIBYTE)

// Size classes are numbered from 1 and stay below this.
#define CLASS_LIMIT 192

// Sixteen named pools and the wildcard.
#define POOL_LIMIT 17
#define POOL_WILDCARD 0
#define POOL_NAME_BYTES 32
#define PREFIX_LIMIT 64
#define PREFIX_LIMIT_BYTES 62
