// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keys and values that describe themselves. A value names its key, its version and its length, and
// the rest of it follows from those, so any byte out of place shows (invariant 1).

#pragma once

#include "common/base/buffer.h"

#define KEY_COUNT 262144
#define VALUE_HEADER_BYTES 12

// Even keys are in a pool that never evicts, so they may not go missing.
static inline bool key_is_kept(uint32_t key) {
	return key % 2 == 0;
}

void key_append(struct buffer *output, uint32_t key);
bool key_has_name(uint32_t key, struct span name);

// A key's writes are numbered from 1. Version 0 is the absence that it starts with.
bool version_is_delete(uint32_t key, uint32_t version);
uint32_t version_flags(uint32_t key, uint32_t version);

// The length is at least VALUE_HEADER_BYTES. No byte of a value is ASCII.
void value_append(struct buffer *output, uint32_t key, uint32_t version, size_t length);

// The version of a whole value of this key, or else 0.
uint32_t value_version(uint32_t key, struct span value);
