// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The values that have references are in a hash table, by the address of their item. A bucket's
// lock guards its values, and keeps their items from being retired.

#include "cache/value_ref.h"

#include "cache/state.h"
#include "store/chain_walk.h"

#include <stdlib.h>

// Writer: the holder of its bucket's lock.
struct referenced_value {
	struct cache *cache;
	struct value_ref_bucket *bucket;
	LIST_ENTRY(referenced_value) link; // while it has an item
	const struct item *item; // NULL once the item has been unlinked or moved
	char *copy;
	size_t length;
	size_t ref_count;
};

size_t value_refs_copied_bytes(const struct cache *cache) {
	return atomic_load_explicit(&cache->value_copy_bytes, memory_order_relaxed);
}

// Every item that is large enough is a chain, so its address is a multiple of a link's size.
static struct value_ref_bucket *bucket_of(struct cache *cache, const struct item *item) {
	uint64_t chunk = store_offset_of(&cache->store, item) / cache->store.geometry.link_bytes;
	return &cache->value_refs[chunk % VALUE_REF_BUCKETS];
}

static struct referenced_value *find_value(const struct value_ref_bucket *bucket,
					   const struct item *item) {
	ASSERT(lock_is_held(&bucket->lock));
	struct referenced_value *value = LIST_FIRST(&bucket->values);
	while (value != NULL && value->item != item)
		value = LIST_NEXT(value, link);
	return value;
}

static void copy_out(struct referenced_value *value, const struct store *store) {
	value->copy = malloc(value->length);
	if (value->copy != NULL) {
		item_copy_value(store, value->item, value->copy);
		value->cache->value_copy_bytes += value->length;
	}
	value->item = NULL;
	LIST_REMOVE(value, link);
}

void value_refs_detach(struct cache *cache, const struct item *item) {
	if (LIKELY(item_value_bytes(item) < VALUE_REF_MINIMUM_BYTES))
		return;
	struct value_ref_bucket *bucket = bucket_of(cache, item);
	lock_take(&bucket->lock);
	struct referenced_value *value = find_value(bucket, item);
	if (value != NULL)
		copy_out(value, &cache->store);
	lock_release(&bucket->lock);
}

static struct referenced_value *add_reference(struct cache *cache, const struct item *item) {
	struct value_ref_bucket *bucket = bucket_of(cache, item);
	lock_take(&bucket->lock);
	struct referenced_value *value = find_value(bucket, item);
	if (value == NULL && (value = malloc(sizeof(*value))) != NULL) {
		*value = (struct referenced_value){cache, bucket, .item = item,
						   .length = item_value_bytes(item)};
		LIST_INSERT_HEAD(&bucket->values, value, link);
	}
	if (value != NULL)
		value->ref_count++;
	lock_release(&bucket->lock);
	return value;
}

// The stripe keeps the item in the index until its reference can be found by value_refs_detach().
bool value_ref_open(struct value_ref *ref, struct cache *cache, const struct item *item) {
	ASSERT(thread_is_online());
	const struct store *store = &cache->store;
	uint64_t hash = store_hash(store, item_key(item));
	lock_take(heap_stripe(&cache->heap, hash));
	bool linked = index_find(store, item_key(item), hash, KIND_VALUE).item == item;
	struct referenced_value *value = linked ? add_reference(cache, item) : NULL;
	if (value != NULL)
		*ref = (struct value_ref){value, value->length, value_cursor_start(store, item)};
	lock_release(heap_stripe(&cache->heap, hash));
	return value != NULL;
}

void value_ref_close(struct value_ref *ref) {
	struct referenced_value *value = ref->value;
	*ref = (struct value_ref){0};
	if (value == NULL)
		return;
	lock_take(&value->bucket->lock);
	bool was_last = --value->ref_count == 0;
	if (was_last && value->item != NULL)
		LIST_REMOVE(value, link);
	if (was_last && value->copy != NULL)
		value->cache->value_copy_bytes -= value->length;
	lock_release(&value->bucket->lock);
	if (was_last) {
		free(value->copy);
		free(value);
	}
}

// Brings the cursor up to the bytes that the connection has still to send, and returns a copy.
static struct value_cursor catch_up(struct value_ref *ref) {
	struct value_cursor *cursor = &ref->cursor;
	for (size_t behind; (behind = cursor->length + cursor->later_bytes - ref->remaining_bytes);)
		value_cursor_advance(cursor, MIN(behind, cursor->length));
	return *cursor;
}

static void peek_item(struct value_ref *ref, char *target, size_t count) {
	for (struct value_cursor ahead = catch_up(ref); count > 0;) {
		size_t length = MIN(count, ahead.length);
		target = mempcpy(target, ahead.data, length);
		value_cursor_advance(&ahead, length);
		count -= length;
	}
}

// The bucket's lock keeps the item in place, so the thread need not be online.
bool value_ref_peek(struct value_ref *ref, char *target, size_t count) {
	struct referenced_value *value = ref->value;
	lock_take(&value->bucket->lock);
	bool in_store = value->item != NULL;
	if (in_store)
		peek_item(ref, target, count);
	lock_release(&value->bucket->lock);
	if (!in_store && value->copy != NULL)
		memcpy(target, value->copy + value->length - ref->remaining_bytes, count);
	return in_store || value->copy != NULL;
}

static size_t gather_item(struct value_ref *ref, struct iovec *pieces, size_t capacity) {
	size_t count = 0;
	struct chain_walk walk = chain_walk_up(ref->cursor.store);
	for (struct value_cursor ahead = catch_up(ref); ahead.length > 0 && count < capacity;
	     value_cursor_advance(&ahead, ahead.length)) {
		chain_walk_prefetch(&walk, ahead.next_line);
		pieces[count++] = (struct iovec){ahead.data, ahead.length};
	}
	return count;
}

// An item that is still in place under the bucket's lock is retired after this thread went online,
// if at all. So its chunks are not reused while the caller reads them (invariant 1), and the lock
// need not be held through a system call.
size_t value_ref_gather(struct value_ref *ref, struct iovec *pieces, size_t capacity) {
	ASSERT(thread_is_online() && capacity > 0);
	struct referenced_value *value = ref->value;
	lock_take(&value->bucket->lock);
	bool in_store = value->item != NULL;
	lock_release(&value->bucket->lock);
	if (in_store)
		return gather_item(ref, pieces, capacity);
	if (value->copy == NULL)
		return 0;
	pieces[0] = (struct iovec){value->copy + value->length - ref->remaining_bytes,
				   ref->remaining_bytes};
	return 1;
}

bool value_ref_has_copy(const struct value_ref *ref) {
	if (ref->value == NULL)
		return false;
	lock_take(&ref->value->bucket->lock);
	bool copied = ref->value->copy != NULL;
	lock_release(&ref->value->bucket->lock);
	return copied;
}
