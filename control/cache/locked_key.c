// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A key's stripe is held from the lookup to the last change, which makes each operation atomic. The
// slab's lock is taken inside it, and only briefly, to take chunks and to update the queues.
//
// A published item's value never changes (invariant 1). A write builds a new item where no reader
// can see it, publishes it with one store to the index, and retires the old one.

#include "cache/locked_key.h"

#include "cache/alloc.h"
#include "cache/eviction.h"
#include "cache/expiry.h"
#include "cache/ghosts.h"
#include "cache/recovery.h"
#include "cache/size_class.h"
#include "cache/worker.h"
#include "common/store/access.h"
#include "store/crash_point.h"
#include "store/index_write.h"

#include <stdlib.h>

// The header records a bound on the serials given out, so that none repeats after a kill. It is
// raised this far at a time, so that writes seldom touch it. A restart skips the rest of the block.
#define SERIAL_BLOCK (1ULL << 20)
// A worker calls maintain() whenever it has changed the number of items by this much.
#define ITEM_CHANGE_LIMIT 32
#define SPLITS_PER_STEP 32

uint64_t key_take_serial(const struct locked_key *locked) {
	// A flush could otherwise fall between taking the serial and using it (invariant 2).
	ASSERT(lock_is_held(heap_stripe(&locked->worker->cache->heap, locked->hash)));
	struct cache *cache = locked->worker->cache;
	_Atomic uint64_t *high_water = &cache->store.header->serial_high_water;
	uint64_t serial = atomic_fetch_add_explicit(&cache->next_serial, 1, memory_order_relaxed);
	uint64_t bound = atomic_load(high_water);
	while (serial >= bound &&
	       !atomic_compare_exchange_weak(high_water, &bound, serial + SERIAL_BLOCK))
		continue;
	return serial;
}

struct item_spec item_spec_like(const struct item *item) {
	return (struct item_spec){
		.shape = item->shape & SHAPE_PLACEHOLDER,
		.state = item_state(item) & (STATE_STALE | STATE_WON),
		.deadline_s = item_deadline_s(item),
		.flags = item_flags(item),
		.version = {item->shape & SHAPE_VERSION, item_number(item, SHAPE_VERSION)},
		.copied = item,
	};
}

size_t item_spec_value_bytes(const struct item_spec *spec) {
	return spec->before.length + (spec->copied ? item_value_bytes(spec->copied) : 0) +
	       spec->after.length;
}

static size_t total_bytes(const struct locked_key *locked, const struct item_spec *spec,
			  uint8_t shape) {
	return sizeof(struct item) + shape_field_bytes(shape) + locked->key.length +
	       item_spec_value_bytes(spec);
}

static uint8_t choose_shape(const struct locked_key *locked, const struct item_spec *spec) {
	const struct reader *reader = &locked->worker->reader;
	uint8_t shape = spec->shape;
	shape |= deadline_is_short(spec->deadline_s, reader->now_s) ? SHAPE_TIMER : 0;
	shape |= spec->version.given ? SHAPE_VERSION : 0;
	shape |= spec->chosen_cas.given ? SHAPE_CHOSEN_CAS : 0;
	shape |= (uint32_t)spec->flags != 0 ? SHAPE_FLAGS_LOW : 0;
	shape |= spec->flags >> 32 != 0 ? SHAPE_FLAGS_HIGH : 0;
	bool too_large =
		total_bytes(locked, spec, shape) > reader->store->geometry.chunk_limit_bytes;
	return shape | (too_large ? SHAPE_CHAINED : 0);
}

static bool reserve_chunks(struct locked_key *locked, const struct item_spec *spec, uint8_t shape,
			   const struct item *old) {
	struct cache *cache = locked->worker->cache;
	struct reservation *reservation = &locked->worker->reservation;
	size_t bytes = total_bytes(locked, spec, shape);
	struct size_class *size_class =
		cache_class(cache, locked->pool, heap_class_for(&cache->heap, bytes));
	if (reservation->size_class != size_class)
		reservation_release(locked->worker);
	reservation->size_class = size_class;
	reservation->wanted = class_chunks_for(size_class, bytes);
	reservation->replaces_in_class = old != NULL && cache_class_of(cache, old) == size_class;
	// An overwrite needs its new chunks before the old are freed. So a pool that never evicts
	// takes a new item only if as much again stays free, or once full it could not be updated.
	if (!cache->pools[locked->pool].evicts && !reservation->replaces_in_class)
		reservation->wanted *= 2;
	bool uses_reserve = locked->last_try && spec->may_use_reserve &&
			    reserve_is_open_to(cache, locked->pool);
	return reservation_fill(locked->worker, uses_reserve ? FROM_RESERVE : FROM_FREE_PAGES);
}

static void set_number(struct item *item, enum item_shape field, uint64_t number) {
	if (item->shape & field)
		memcpy(item_field(item, field), &number, shape_field_bytes(field));
}

static void write_header(struct item *item, const struct locked_key *locked,
			 const struct item_spec *spec, uint8_t shape) {
	uint64_t serial = spec->serial != 0 ? spec->serial : key_take_serial(locked);
	atomic_store_explicit(&item->state, spec->state, memory_order_relaxed);
	atomic_store_explicit(&item->deadline_s, spec->deadline_s, memory_order_relaxed);
	item->shape = shape;
	item->key_bytes = (uint8_t)locked->key.length;
	item->serial_high = (uint8_t)(serial >> 48);
	item->serial_middle = (uint16_t)(serial >> 32);
	item->serial_low = (uint32_t)serial;
	item->value_bytes = shape & SHAPE_CHAINED ? 0 : (uint16_t)item_spec_value_bytes(spec);
	set_number(item, SHAPE_VERSION, spec->version.value);
	set_number(item, SHAPE_CHOSEN_CAS, spec->chosen_cas.value);
	set_number(item, SHAPE_FLAGS_LOW, spec->flags);
	set_number(item, SHAPE_FLAGS_HIGH, spec->flags >> 32);
	memcpy((char *)item_key(item).data, locked->key.data, locked->key.length);
}

// Chains `count` of the reserved chunks, and returns the first one's line. The reservation is a
// stack, so this works from the end. The chain then runs up through memory as the slab handed it
// out, and the CPU reads it nearly twice as fast as one that runs down.
static uint32_t chain_links(struct reservation *reservation, uint32_t count) {
	const struct slab *slab = reservation->size_class->slab;
	uint32_t line = 0;
	for (; count > 0; count--) {
		struct link *link = chunk_stack_pop(slab, &reservation->chunks);
		atomic_store_explicit(&link->next_line, line, memory_order_relaxed);
		line = store_line_of(slab->heap->store, link);
	}
	return line;
}

static void write_bytes(struct value_cursor *target, struct span bytes) {
	while (bytes.length > 0) {
		size_t count = MIN(bytes.length, target->length);
		memcpy(target->data, bytes.data, count);
		value_cursor_advance(target, count);
		bytes = span_skip(bytes, count);
	}
}

static void write_value(const struct store *store, struct item *item,
			const struct item_spec *spec) {
	struct value_cursor target = value_cursor_start(store, item);
	write_bytes(&target, spec->before);
	if (spec->copied != NULL)
		for (struct value_cursor source = value_cursor_start(store, spec->copied);
		     source.length > 0; value_cursor_advance(&source, source.length))
			write_bytes(&target, (struct span){source.data, source.length});
	write_bytes(&target, spec->after);
}

static struct item *build_item(const struct locked_key *locked, const struct item_spec *spec,
			       uint8_t shape) {
	struct reservation *reservation = &locked->worker->reservation;
	uint32_t chunks =
		class_chunks_for(reservation->size_class, total_bytes(locked, spec, shape));
	uint32_t first_line = chain_links(reservation, chunks - 1);
	struct item *item = chunk_stack_pop(reservation->size_class->slab, &reservation->chunks);
	write_header(item, locked, spec, shape);
	if (shape & SHAPE_CHAINED) {
		item_chain(item)->value_bytes = (uint32_t)item_spec_value_bytes(spec);
		atomic_store_explicit(&item_chain(item)->first_line, first_line,
				      memory_order_relaxed);
		item_claim_links(locked->worker->reader.store, item);
	}
	write_value(locked->worker->reader.store, item, spec);
	return item;
}

// The queue and the mark that a new item starts with; see "The life of an item" in eviction.c.
struct queue_start {
	enum item_place place;
	uint8_t mark;
};

static struct queue_start choose_start(const struct locked_key *locked,
				       const struct item_spec *spec) {
	struct cache_worker *worker = locked->worker;
	const struct item *old = locked->value.item;
	if (spec->shape & SHAPE_GUARD)
		return (struct queue_start){spec->place, 0};
	// An overwrite keeps the key's queue and its count of reads. The count stays below its
	// limit, at which readers stop writing it, so that the next read sets MARK_FETCHED.
	if (old != NULL)
		return (struct queue_start){
			chunk_place(old) == PLACE_MAIN ? PLACE_MAIN : PLACE_SMALL,
			MIN(slot_mark(locked->value.slot) & MARK_FREQUENCY, MARK_FREQUENCY - 1)};
	if (!ghost_take(worker->reservation.size_class, locked->hash,
			total_bytes(locked, spec, spec->shape)))
		return (struct queue_start){PLACE_SMALL, 0};
	COUNT(worker->reader.counters, ghost_hits);
	// The miss that brought the key back counts as a read. Otherwise a new working set would
	// be evicted before an old one, whose items still have their counts.
	return (struct queue_start){PLACE_MAIN, 1};
}

// Links the new item and unlinks the old. Slabs have no order among themselves, so it holds one
// slab's lock at a time.
static void replace_in_classes(struct cache_worker *worker, struct item *old, struct item *item,
			       enum item_place place) {
	struct size_class *size_class = worker->reservation.size_class;
	struct size_class *old_class = old ? cache_class_of(worker->cache, old) : NULL;
	lock_take(&size_class->slab->lock);
	class_link(size_class, item, place, worker->reader.now_s);
	size_class->stored += !(item->shape & SHAPE_GUARD);
	if (old_class != NULL && old_class != size_class) {
		lock_release(&size_class->slab->lock);
		size_class = old_class;
		lock_take(&size_class->slab->lock);
	}
	if (old != NULL)
		class_unlink(size_class, old);
	lock_release(&size_class->slab->lock);
}

bool key_put(struct locked_key *locked, const struct item_spec *spec) {
	struct cache_worker *worker = locked->worker;
	bool is_guard = spec->shape & SHAPE_GUARD;
	struct index_match *match = is_guard ? &locked->guard : &locked->value;
	struct item *old = match->item;
	uint8_t shape = choose_shape(locked, spec);
	if (!reserve_chunks(locked, spec, shape, old))
		return false;
	union slot *slot =
		old ? match->slot : index_vacant_slot(&worker->cache->heap, locked->hash);
	if (slot == NULL)
		return false;
	struct item *item = build_item(locked, spec, shape);
	struct queue_start start = choose_start(locked, spec);
	CRASH_POINT(item_built);
	index_publish(&worker->cache->heap, locked->hash, slot, item, start.mark);
	CRASH_POINT(item_published);
	replace_in_classes(worker, old, item, start.place);
	worker->item_count_change += old == NULL;
	*match = (struct index_match){item, slot};
	if (spec->serial == 0)
		access_note_store(&worker->reader, locked->hash, item);
	if (!is_guard)
		locked->live = item;
	return true;
}

static void remove_item(struct locked_key *locked, struct index_match *match, bool is_dead) {
	if (match->item == NULL)
		return;
	struct size_class *size_class = cache_class_of(locked->worker->cache, match->item);
	struct locked_item item = {size_class, match->item, match->slot, locked->hash};
	lock_take(&size_class->slab->lock);
	if (is_dead)
		item_remove_dead(locked->worker, &item);
	else
		item_remove(locked->worker, &item);
	lock_release(&size_class->slab->lock);
	*match = (struct index_match){0};
}

void key_remove_value(struct locked_key *locked) {
	remove_item(locked, &locked->value, false);
	locked->live = NULL;
}

void key_remove_guard(struct locked_key *locked) {
	remove_item(locked, &locked->guard, false);
}

void key_hide_value(struct locked_key *locked, uint32_t deadline_s) {
	struct size_class *size_class = cache_class_of(locked->worker->cache, locked->live);
	lock_take(&size_class->slab->lock);
	class_hide(size_class, locked->live, deadline_s);
	CRASH_POINT(value_hidden);
	lock_release(&size_class->slab->lock);
	locked->live = NULL;
}

void key_set_deadline(struct locked_key *locked, uint32_t deadline_s) {
	struct size_class *size_class = cache_class_of(locked->worker->cache, locked->live);
	lock_take(&size_class->slab->lock);
	class_set_deadline(size_class, locked->live, deadline_s, locked->worker->reader.now_s);
	lock_release(&size_class->slab->lock);
	access_note(&locked->worker->reader, locked->hash, ACCESS_KIND_TOUCH, locked->live);
}

// Finds the key's item of one kind, and removes it if it is dead.
static void find_alive(struct locked_key *locked, struct index_match *match, enum item_kind kind) {
	const struct reader *reader = &locked->worker->reader;
	*match = index_find(reader->store, locked->key, locked->hash, kind);
	if (match->item != NULL && reader_sees_dead(reader, match->item))
		remove_item(locked, match, true);
}

static void lock_key(struct locked_key *locked) {
	struct cache_worker *worker = locked->worker;
	stripe_lock_for_write(worker, heap_stripe(&worker->cache->heap, locked->hash));
	if (UNLIKELY(worker->cache->recovery.is_open))
		recovery_adopt_key(worker, locked->key, locked->hash);
	find_alive(locked, &locked->value, KIND_VALUE);
	bool live = locked->value.item != NULL && !(item_state(locked->value.item) & STATE_DELETED);
	locked->live = live ? locked->value.item : NULL;
	locked->guard = (struct index_match){0};
	// Storing a real value ends the key's guard, so most writes can skip the second lookup.
	if (!live || item_awaits_fill(locked->live))
		find_alive(locked, &locked->guard, KIND_GUARD);
}

// False if no memory could be freed.
static bool free_memory(struct cache_worker *worker) {
	// If the item has all its chunks, what was missing is a page for the index.
	bool for_item = worker->reservation.chunks.count < worker->reservation.wanted;
	// Chunks held through the wait could pin the very page that has to be emptied, and two
	// large writes that each kept half of the memory would both fail.
	reservation_release(worker);
	cache_worker_end(worker);
	bool freed = for_item ? alloc_for_reservation(worker) : alloc_for_reserve(worker);
	cache_worker_begin(worker);
	return freed;
}

static bool index_is_crowded(const struct cache *cache, int64_t item_count) {
	return item_count > (int64_t)index_bucket_count(&cache->store) * ITEMS_PER_BUCKET;
}

static void grow_index(struct cache *cache, int64_t item_count) {
	struct heap *heap = &cache->heap;
	if (!index_is_crowded(cache, item_count) || heap->index_is_fixed ||
	    !lock_try(&heap->split_lock))
		return;
	// Longer chains are a smaller harm than a reserve with nothing left for deletes.
	for (int i = 0; i < SPLITS_PER_STEP && index_is_crowded(cache, item_count) &&
			!heap_reserve_is_short(heap);
	     i++)
		if (!index_split(heap))
			break;
	lock_release(&heap->split_lock);
}

// Refills the reserve, promotes early and grows the index. Writers do this work themselves, so that
// it keeps pace with any rate of writes.
static void maintain(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	int64_t item_count = cache_worker_sync_item_count(worker);
	if (heap_reserve_is_short(&cache->heap)) {
		cache_worker_end(worker);
		alloc_for_reserve(worker);
		cache_worker_begin(worker);
	}
	// Once memory is full, eviction itself promotes as fast as items are written.
	if (worker->reservation.size_class != NULL && heap_has_spare_page(&cache->heap))
		eviction_promote_early(worker, worker->reservation.size_class->pool->number);
	grow_index(cache, item_count);
}

struct cache_result key_run(struct cache_worker *worker, struct span key, key_operation *operation,
			    const void *request) {
	// The result points at an item, which is used after the stripe is released (invariant 1).
	ASSERT(thread_is_online());
	struct cache *cache = worker->cache;
	struct locked_key locked = {
		.worker = worker, .key = key, .hash = store_hash(&cache->store, key)};
	prefetch(index_bucket_of(&cache->store, locked.hash));
	ghost_prefetch(cache, locked.hash);
	locked.pool = store_pool_of(&cache->store, key);
	if (UNLIKELY(abs(worker->item_count_change) >= ITEM_CHANGE_LIMIT))
		maintain(worker);
	for (;;) {
		lock_key(&locked);
		struct cache_result result = operation(&locked, request);
		lock_release(heap_stripe(&cache->heap, locked.hash));
		if (LIKELY(result.status != CACHE_NO_MEMORY) || locked.last_try) {
			reservation_release(worker);
			return result;
		}
		locked.last_try = !free_memory(worker);
	}
}
