// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/draft.h"

#include "cache/expiry.h"
#include "cache/ghosts.h"
#include "cache/room.h"
#include "cache/shelf.h"
#include "store/crash_point.h"
#include "store/index_write.h"

struct draft draft_like(const struct item *item) {
	return (struct draft){
		.shape = item->shape & SHAPE_PLACEHOLDER,
		.state = item_state(item) & (STATE_STALE | STATE_WON),
		.deadline_s = item_deadline_s(item),
		.flags = item_flags(item),
		.version = {item->shape & SHAPE_VERSION, item_number(item, SHAPE_VERSION)},
		.copied = item,
	};
}

size_t draft_value_bytes(const struct draft *draft) {
	return draft->before.length + (draft->copied ? item_value_bytes(draft->copied) : 0) +
	       draft->after.length;
}

static size_t total_bytes(const struct entry *entry, const struct draft *draft, uint8_t shape) {
	return sizeof(struct item) + shape_field_bytes(shape) + entry->key.length +
	       draft_value_bytes(draft);
}

static uint8_t choose_shape(const struct entry *entry, const struct draft *draft) {
	const struct reader *reader = &entry->worker->reader;
	uint8_t shape = draft->shape;
	shape |= deadline_is_short(draft->deadline_s, reader->now_s) ? SHAPE_TIMER : 0;
	shape |= draft->version.given ? SHAPE_VERSION : 0;
	shape |= draft->chosen_cas.given ? SHAPE_CHOSEN_CAS : 0;
	shape |= (uint32_t)draft->flags != 0 ? SHAPE_FLAGS_LOW : 0;
	shape |= draft->flags >> 32 != 0 ? SHAPE_FLAGS_HIGH : 0;
	bool too_large =
		total_bytes(entry, draft, shape) > reader->store->geometry.chunk_limit_bytes;
	return shape | (too_large ? SHAPE_CHAINED : 0);
}

static bool gather_chunks(struct entry *entry, const struct draft *draft, uint8_t shape,
			  const struct item *old) {
	struct cache *cache = entry->worker->cache;
	struct hoard *hoard = &entry->worker->hoard;
	size_t bytes = total_bytes(entry, draft, shape);
	unsigned class_number = shape & SHAPE_CHAINED
					? cache->heap.class_count
					: cache->heap.class_of_size[howmany(bytes, 4)];
	struct shelf *shelf = cache_shelf(cache, entry->pool, class_number);
	if (hoard->shelf != shelf)
		hoard_release(entry->worker);
	hoard->shelf = shelf;
	hoard->wanted = slab_chunks_for(shelf->slab, bytes);
	hoard->replaces_own = old != NULL && cache_shelf_of(cache, old) == shelf;
	// A new value is written before the old is freed. Where nothing is evicted, an item gets in
	// only if it leaves that much room again, so that a full pool still takes overwrites.
	if (!cache->pools[entry->pool].evicts && !hoard->replaces_own)
		hoard->wanted *= 2;
	bool uses_reserve =
		entry->last_try && draft->may_use_reserve && reserve_is_open_to(cache, entry->pool);
	return hoard_fill(entry->worker, uses_reserve ? REACH_RESERVE : REACH_FREE_PAGES);
}

static void set_number(struct item *item, enum item_shape field, uint64_t number) {
	if (item->shape & field)
		memcpy(item_field(item, field), &number, shape_field_bytes(field));
}

static void write_header(struct item *item, const struct entry *entry, const struct draft *draft,
			 uint8_t shape) {
	uint64_t serial = draft->serial != 0 ? draft->serial : entry_take_serial(entry);
	atomic_store_explicit(&item->state, draft->state, memory_order_relaxed);
	atomic_store_explicit(&item->deadline_s, draft->deadline_s, memory_order_relaxed);
	item->shape = shape;
	item->key_bytes = (uint8_t)entry->key.length;
	item->serial_high = (uint8_t)(serial >> 48);
	item->serial_middle = (uint16_t)(serial >> 32);
	item->serial_low = (uint32_t)serial;
	item->value_bytes = shape & SHAPE_CHAINED ? 0 : (uint16_t)draft_value_bytes(draft);
	set_number(item, SHAPE_VERSION, draft->version.value);
	set_number(item, SHAPE_CHOSEN_CAS, draft->chosen_cas.value);
	set_number(item, SHAPE_FLAGS_LOW, draft->flags);
	set_number(item, SHAPE_FLAGS_HIGH, draft->flags >> 32);
	memcpy((char *)item_key(item).data, entry->key.data, entry->key.length);
}

static void attach_links(struct hoard *hoard, struct item *item, size_t value_bytes) {
	const struct slab *slab = hoard->shelf->slab;
	item_chain(item)->value_bytes = (uint32_t)value_bytes;
	_Atomic uint32_t *line = &item_chain(item)->first_line;
	for (uint32_t count = slab_chunks_for(slab, item_total_bytes(item)); count > 1; count--) {
		struct link *link = chunk_stack_pop(slab, &hoard->chunks);
		atomic_store_explicit(line, store_line_of(slab->heap->store, link),
				      memory_order_relaxed);
		line = &link->next_line;
	}
	atomic_store_explicit(line, 0, memory_order_relaxed);
}

static void write_bytes(struct value_cursor *target, struct span bytes) {
	while (bytes.length > 0) {
		size_t count = MIN(bytes.length, target->length);
		memcpy(target->data, bytes.data, count);
		value_cursor_advance(target, count);
		bytes = span_skip(bytes, count);
	}
}

static void write_value(const struct store *store, struct item *item, const struct draft *draft) {
	struct value_cursor target = value_cursor_start(store, item);
	write_bytes(&target, draft->before);
	if (draft->copied != NULL)
		for (struct value_cursor source = value_cursor_start(store, draft->copied);
		     source.length > 0; value_cursor_advance(&source, source.length))
			write_bytes(&target, (struct span){source.data, source.length});
	write_bytes(&target, draft->after);
}

static struct item *build_item(const struct entry *entry, const struct draft *draft,
			       uint8_t shape) {
	struct hoard *hoard = &entry->worker->hoard;
	struct item *item = chunk_stack_pop(hoard->shelf->slab, &hoard->chunks);
	write_header(item, entry, draft, shape);
	if (shape & SHAPE_CHAINED)
		attach_links(hoard, item, draft_value_bytes(draft));
	write_value(entry->worker->reader.store, item, draft);
	return item;
}

struct standing {
	enum item_place place;
	uint8_t mark;
};

static struct standing choose_standing(const struct entry *entry, const struct draft *draft) {
	struct cache_worker *worker = entry->worker;
	const struct item *old = entry->value.item;
	if (draft->shape & SHAPE_GUARD)
		return (struct standing){draft->place, 0};
	// A key keeps its standing through an overwrite. The mark stays short of saturation, so
	// that the next read records that the new value was fetched.
	if (old != NULL)
		return (struct standing){
			chunk_place(old) == PLACE_MAIN ? PLACE_MAIN : PLACE_SMALL,
			MIN(slot_mark(entry->value.slot) & MARK_FREQUENCY, MARK_FREQUENCY - 1)};
	if (!ghost_recall(worker->cache, entry->pool, entry->hash,
			  total_bytes(entry, draft, draft->shape)))
		return (struct standing){PLACE_SMALL, 0};
	COUNT(worker->reader.counters, ghost_hits);
	worker->cache->worth.ghost_hits[worker->hoard.shelf->slab->label.use]++;
	// The miss that brought it back counts as a read, or a new working set would lose to the
	// marks that an old one has left.
	return (struct standing){PLACE_MAIN, 1};
}

static void swap_on_shelves(struct cache_worker *worker, struct item *old, struct item *item,
			    enum item_place place) {
	struct shelf *shelf = worker->hoard.shelf;
	struct shelf *old_shelf = old ? cache_shelf_of(worker->cache, old) : NULL;
	slab_lock(shelf->slab);
	shelf_add(worker->cache, shelf, item, place, worker->reader.now_s);
	shelf->stored += !(item->shape & SHAPE_GUARD);
	if (old_shelf != NULL && old_shelf != shelf) {
		slab_unlock(shelf->slab);
		shelf = old_shelf;
		slab_lock(shelf->slab);
	}
	if (old != NULL)
		shelf_drop(worker->cache, shelf, old);
	slab_unlock(shelf->slab);
}

bool entry_put(struct entry *entry, const struct draft *draft) {
	struct cache_worker *worker = entry->worker;
	bool is_guard = draft->shape & SHAPE_GUARD;
	struct index_match *match = is_guard ? &entry->guard : &entry->value;
	struct item *old = match->item;
	uint8_t shape = choose_shape(entry, draft);
	if (!gather_chunks(entry, draft, shape, old))
		return false;
	union slot *slot = old ? match->slot : index_vacant_slot(&worker->cache->heap, entry->hash);
	if (slot == NULL)
		return false;
	struct item *item = build_item(entry, draft, shape);
	struct standing standing = choose_standing(entry, draft);
	CRASH_POINT(item_built);
	index_publish(worker->reader.store, slot, hash_tag(entry->hash), item, standing.mark);
	CRASH_POINT(item_published);
	swap_on_shelves(worker, old, item, standing.place);
	worker->entry_change += old == NULL;
	*match = (struct index_match){item, slot};
	if (!is_guard)
		entry->live = item;
	return true;
}
