// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A reference to a large value that a connection is sending. It costs no memory while the item
// stays where it is. Before the item is unlinked or moved, its value is copied out of the store,
// once for all references. So a slow client never delays eviction or a grace period.

#pragma once

#include "cache/worker.h"

#include <sys/queue.h>
#include <sys/uio.h>

// A shorter value cannot be referred to, so most writes need not look for references. It is
// also quicker to copy such a value than to hand its chunks to the kernel one by one.
#define VALUE_REF_MINIMUM_BYTES (64 * KIBIBYTE)

// Writer: its connection's worker. All zero while it is closed.
struct value_ref {
	struct referenced_value *value;
	size_t remaining_bytes;
	struct value_cursor cursor; // at or before the first of the remaining bytes
};

// The worker has been online since it found the item. False if the item has left the index since.
bool value_ref_open(struct value_ref *ref, struct cache *cache, const struct item *item);
void value_ref_close(struct value_ref *ref);
// Copies the first `count` of the remaining bytes. False if the value was lost for lack of memory.
bool value_ref_peek(struct value_ref *ref, char *target, size_t count);
// Points at most `capacity` pieces at the first of the remaining bytes, and returns how many: none
// if the value was lost. They stay valid while the thread stays online and the reference open.
size_t value_ref_gather(struct value_ref *ref, struct iovec *pieces, size_t capacity);
bool value_ref_has_copy(const struct value_ref *ref);

// Gives the item's references, if any, a copy of its value. Call it with the item's stripe held,
// before any of the item's chunks is retired.
void value_refs_detach(struct cache *cache, const struct item *item);
// The memory that such copies take, outside the store.
size_t value_refs_copied_bytes(const struct cache *cache);
