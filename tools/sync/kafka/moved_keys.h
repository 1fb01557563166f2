// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// When a topic gains partitions, keys move from one to another, and nothing says which of two
// partitions has a key's later record. This finds such keys among the records of one reading.

#pragma once

#include "common/base/span.h"

// Zero it to start.
struct moved_keys {
	uint64_t *slots;
	size_t count;
};

// Notes a record, and returns whether its key has been seen in another partition. It also says so
// of any new key once it has some three million, or if memory is short.
bool moved_keys_add(struct moved_keys *keys, struct span key, uint32_t partition);
void moved_keys_free(struct moved_keys *keys);
