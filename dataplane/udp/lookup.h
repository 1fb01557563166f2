// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A batch of gets, in stages, so that their cache misses overlap.

#pragma once

#include "common/store/reader.h"

// As many lookups as are worth having in flight at once.
#define LOOKUP_BATCH 32

// Does reader_get() for each key, and gives the item or NULL.
void lookups_get(struct reader *reader, const struct span *keys, size_t count,
		 const struct item **items);
