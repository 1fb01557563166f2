// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/value_ref.h"

#include "cache/state.h"

#include <stdlib.h>

// Writer: the holder of its bucket's lock.
struct referenced_value {
	struct value_refs *refs;
	struct value_ref_bucket *bucket;
	LIST_ENTRY(referenced_value) link; // while it has an item
	const struct item *item; // NULL once that has left its place
	char *copy;
	size_t length;
	size_t ref_count;
};

void value_refs_init(struct value_refs *refs) {
	for (size_t i = 0; i < VALUE_REF_BUCKETS; i++)
		pthread_mutex_init(&refs->buckets[i].lock, NULL);
}

size_t value_refs_copied_bytes(const struct cache *cache) {
	return atomic_load_explicit(&cache->value_refs.copied_bytes, memory_order_relaxed);
}

static struct value_ref_bucket *bucket_of(struct cache *cache, const struct item *item) {
	uint64_t chunk = store_offset_of(&cache->store, item) / cache->store.geometry.link_bytes;
	return &cache->value_refs.buckets[chunk % VALUE_REF_BUCKETS];
}

static struct referenced_value *find_value(const struct value_ref_bucket *bucket,
					   const struct item *item) {
	struct referenced_value *value = LIST_FIRST(&bucket->values);
	while (value != NULL && value->item != item)
		value = LIST_NEXT(value, link);
	return value;
}

static void copy_out(struct referenced_value *value, const struct store *store) {
	value->copy = malloc(value->length);
	if (value->copy != NULL) {
		item_copy_value(store, value->item, value->copy);
		value->refs->copied_bytes += value->length;
	}
	value->item = NULL;
	LIST_REMOVE(value, link);
}

void value_refs_detach(struct cache *cache, const struct item *item) {
	if (LIKELY(item_value_bytes(item) < VALUE_REF_MINIMUM_BYTES))
		return;
	struct value_ref_bucket *bucket = bucket_of(cache, item);
	pthread_mutex_lock(&bucket->lock);
	struct referenced_value *value = find_value(bucket, item);
	if (value != NULL)
		copy_out(value, &cache->store);
	pthread_mutex_unlock(&bucket->lock);
}

static struct referenced_value *add_reference(struct cache *cache, const struct item *item) {
	struct value_ref_bucket *bucket = bucket_of(cache, item);
	pthread_mutex_lock(&bucket->lock);
	struct referenced_value *value = find_value(bucket, item);
	if (value == NULL && (value = malloc(sizeof(*value))) != NULL) {
		*value = (struct referenced_value){&cache->value_refs, bucket, .item = item,
						   .length = item_value_bytes(item)};
		LIST_INSERT_HEAD(&bucket->values, value, link);
	}
	if (value != NULL)
		value->ref_count++;
	pthread_mutex_unlock(&bucket->lock);
	return value;
}

// With the stripe held, an item that is still in the index has not been detached.
bool value_ref_open(struct value_ref *ref, struct cache *cache, const struct item *item) {
	const struct store *store = &cache->store;
	uint64_t hash = store_hash(store, item_key(item));
	fair_lock(heap_stripe(&cache->heap, hash));
	bool linked = index_find(store, item_key(item), hash, KIND_VALUE).item == item;
	struct referenced_value *value = linked ? add_reference(cache, item) : NULL;
	if (value != NULL)
		*ref = (struct value_ref){value, value->length, value_cursor_start(store, item)};
	fair_unlock(heap_stripe(&cache->heap, hash));
	return value != NULL;
}

void value_ref_close(struct value_ref *ref) {
	struct referenced_value *value = ref->value;
	*ref = (struct value_ref){0};
	if (value == NULL)
		return;
	pthread_mutex_lock(&value->bucket->lock);
	bool was_last = --value->ref_count == 0;
	if (was_last && value->item != NULL)
		LIST_REMOVE(value, link);
	if (was_last && value->copy != NULL)
		value->refs->copied_bytes -= value->length;
	pthread_mutex_unlock(&value->bucket->lock);
	if (was_last) {
		free(value->copy);
		free(value);
	}
}

static void peek_item(struct value_ref *ref, char *target, size_t count) {
	struct value_cursor *cursor = &ref->cursor;
	for (size_t behind; (behind = cursor->length + cursor->later_bytes - ref->remaining_bytes);)
		value_cursor_advance(cursor, MIN(behind, cursor->length));
	for (struct value_cursor ahead = *cursor; count > 0;) {
		size_t length = MIN(count, ahead.length);
		target = mempcpy(target, ahead.data, length);
		value_cursor_advance(&ahead, length);
		count -= length;
	}
}

// The lock keeps the item in place, so this needs no RCU read section.
bool value_ref_peek(struct value_ref *ref, char *target, size_t count) {
	struct referenced_value *value = ref->value;
	pthread_mutex_lock(&value->bucket->lock);
	bool in_store = value->item != NULL;
	if (in_store)
		peek_item(ref, target, count);
	pthread_mutex_unlock(&value->bucket->lock);
	if (!in_store && value->copy != NULL)
		memcpy(target, value->copy + value->length - ref->remaining_bytes, count);
	return in_store || value->copy != NULL;
}

bool value_ref_has_copy(const struct value_ref *ref) {
	if (ref->value == NULL)
		return false;
	pthread_mutex_lock(&ref->value->bucket->lock);
	bool copied = ref->value->copy != NULL;
	pthread_mutex_unlock(&ref->value->bucket->lock);
	return copied;
}
