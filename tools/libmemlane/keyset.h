// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Things found by key. Each embeds an entry, so adding one cannot fail.

#pragma once

#include "common/base/span.h"

#include <stddef.h>

#define CONTAINER_OF(pointer, type, field) ((type *)((char *)(pointer)-offsetof(type, field)))

struct keyset_entry {
	struct keyset_entry *next;
	struct span key;
	uint64_t hash;
};

// Zero it to start.
struct keyset {
	size_t count;
	size_t mask;
	struct keyset_entry **buckets;
	struct keyset_entry *only_bucket; // until there is memory for more
};

struct keyset_entry *keyset_find(struct keyset *set, const struct keyset_entry *like);
// No other entry may have its key.
void keyset_add(struct keyset *set, struct keyset_entry *entry);
void keyset_remove(struct keyset *set, struct keyset_entry *entry);
// Leaves the entries to their owner.
void keyset_free(struct keyset *set);
