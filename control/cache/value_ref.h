// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A reference to a large value that a connection is still sending. It costs no memory while the
// item stays where it is. Before the item is unlinked or moved, its value is copied to the heap,
// once for all references. So a slow reader never delays eviction or a grace period.

#pragma once

#include "cache/cache.h"

#include <pthread.h>
#include <sys/queue.h>

// Every item with a value this long is chained.
#define VALUE_REF_MINIMUM_BYTES (64 * KIBIBYTE)
#define VALUE_REF_BUCKETS 256

struct referenced_value;

// Writer: its connection's worker. All zero while it is closed.
struct value_ref {
	struct referenced_value *value;
	size_t remaining_bytes;
	struct value_cursor cursor; // at or before the first of those
};

// The referenced values, by their item's address. A bucket's lock is taken after any other.
struct value_refs {
	struct value_ref_bucket {
		pthread_mutex_t lock;
		LIST_HEAD(, referenced_value) values;
	} buckets[VALUE_REF_BUCKETS];
	_Atomic size_t copied_bytes; // writer: the holder of any bucket's lock
};

void value_refs_init(struct value_refs *refs);
// Call it with the item's stripe held, before any of the item's chunks is retired.
void value_refs_detach(struct cache *cache, const struct item *item);
// The heap memory that copies take.
size_t value_refs_copied_bytes(const struct cache *cache);

// The worker has been online since it found the item. False if the item has left the index since.
bool value_ref_open(struct value_ref *ref, struct cache *cache, const struct item *item);
void value_ref_close(struct value_ref *ref);
// Copies the first `count` of the remaining bytes. False if the value was lost for lack of memory.
bool value_ref_peek(struct value_ref *ref, char *target, size_t count);
bool value_ref_has_copy(const struct value_ref *ref);
