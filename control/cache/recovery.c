// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// At the start every chunk counts as in use, and no item is on a queue. The thread that ticks then
// checks each bucket of the index, which notes the chunks that the bucket leads to, and after that
// sweeps each page. Other threads do the same pieces of work out of turn, as they need them:
//
// - A write has its bucket checked and its key's items adopted, which puts them on their queues.
//   From there on it takes the ordinary path.
// - A write that needs memory sweeps a page. It first checks the bucket of every key that it finds
//   on the page, so that a chunk which is still not reached is known to be free.
//
// The index does not grow meanwhile, and the sweep for dead items rests. A bucket is checked under
// its stripe. An item is adopted under its slab's lock, which any write to it takes first.

#include "cache/recovery.h"

#include "cache/size_class.h"
#include "cache/worker.h"
#include "common/store/file.h"
#include "store/crash_point.h"
#include "store/reclaim.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// Each is about a millisecond's work.
#define STEP_MAPPED_BYTES (16 * MEBIBYTE)
#define STEP_BUCKETS 4096
#define STEP_SWEPT_BYTES (2 * MEBIBYTE)
// Keys that are read in one hold of a slab's lock.
#define KEY_BATCH 128

// What has been served cannot be taken back, and a kill at any moment is safe. So the next start
// decides, as it does for damage that it finds before it serves.
static _Noreturn void stop_for_damage(struct cache *cache) {
	cache->store.header->is_suspect = true;
	log_error("the store %s is damaged; stopping, and the next start checks it first",
		  cache->settings.store_path);
	_exit(EXIT_FAILURE);
}

// Clears the slots that a kill in the middle of a write has left.
static void act_on_findings(struct cache *cache) {
	struct verification *verification = &cache->recovery.verification;
	pthread_mutex_lock(&verification->lock);
	if (verify_damage(&verification->report) > 0 || verification->leftovers.overflowed)
		stop_for_damage(cache);
	union slot **slots = (union slot **)verification->leftovers.data;
	for (size_t i = 0; i < verification->leftovers.length / sizeof(void *); i++)
		atomic_store_explicit(&slots[i]->word, 0, memory_order_release);
	buffer_truncate(&verification->leftovers, 0);
	pthread_mutex_unlock(&verification->lock);
}

// An item goes back on the queue that it was on, although not in the same order.
static enum item_place recovered_place(const struct item *item) {
	enum item_place place = chunk_place(item);
	if (item->shape & SHAPE_GUARD)
		return place == PLACE_SMALL || place == PLACE_MAIN ? place : PLACE_PROTECTED;
	if (item_state(item) & STATE_DELETED)
		return PLACE_DELETED;
	return place == PLACE_MAIN ? PLACE_MAIN : PLACE_SMALL;
}

// The links are noted too. One may be freed and then hold the start of a new item, which is on a
// queue already although its page is unswept. False if the item was adopted before.
static bool note_adopted(struct cache *cache, const struct item *item) {
	const struct store *store = &cache->store;
	if (!line_set_add(cache->recovery.adopted, store_line_of(store, item)))
		return false;
	for (const struct link *link = item_first_link(store, item); link != NULL;
	     link = link_at(store, &link->next_line))
		line_set_add(cache->recovery.adopted, store_line_of(store, link));
	return true;
}

// For an item in the index, on an unswept page. The caller holds the slab's lock.
static void adopt_item(struct cache_worker *worker, struct size_class *size_class,
		       struct item *item) {
	struct cache *cache = worker->cache;
	if (!note_adopted(cache, item))
		return;
	uint32_t now_s = worker->reader.now_s;
	enum item_place place = recovered_place(item);
	// A kill may have come between hiding a value and shortening its life.
	if (place == PLACE_DELETED)
		item->deadline_s =
			(uint32_t)MIN(item_deadline_s(item), now_s + cache->settings.stale_s);
	class_adopt(size_class, item, place, now_s);
	worker->item_count_change++;
	if (store_pool_of(&cache->store, item_key(item)) != size_class->slab->label.pool)
		cache->pool_move.is_open = true;
}

// An item on a page that has been swept was adopted then, or has been written since.
static void lock_and_adopt(struct cache_worker *worker, struct item *item) {
	struct cache *cache = worker->cache;
	struct size_class *size_class = cache_class_of(cache, item);
	lock_take(&size_class->slab->lock);
	if (cache->heap.pages[store_page_of(&cache->store, item)].unswept)
		adopt_item(worker, size_class, item);
	lock_release(&size_class->slab->lock);
}

// Only the index tells the first chunk of a chain from the rest, so no sweep can adopt these.
static void adopt_chained_items(struct cache_worker *worker, const struct bucket *bucket) {
	const struct heap *heap = &worker->cache->heap;
	for (; bucket != NULL; bucket = bucket_overflow(heap->store, bucket))
		for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
			struct item *item = word_item(heap->store, slot_load(&bucket->slots[i]));
			if (item != NULL && slab_is_chained(heap_slab_of(heap, item)))
				lock_and_adopt(worker, item);
		}
}

void recovery_adopt_bucket(struct cache_worker *worker, uint64_t hash) {
	struct cache *cache = worker->cache;
	struct recovery *recovery = &cache->recovery;
	ASSERT(lock_is_held(heap_stripe(&cache->heap, hash)));
	if (recovery->stage > RECOVERY_CHECKING)
		return;
	uint32_t position = index_position(hash, recovery->verification.bucket_count);
	const struct bucket *bucket = index_bucket(&cache->store, position);
	if (!line_set_add(recovery->adopted, store_line_of(&cache->store, bucket)))
		return;
	if (!verify_bucket(&recovery->verification, position))
		act_on_findings(cache);
	adopt_chained_items(worker, bucket);
}

void recovery_adopt_key(struct cache_worker *worker, struct span key, uint64_t hash) {
	recovery_adopt_bucket(worker, hash);
	static const enum item_kind kinds[] = {KIND_VALUE, KIND_GUARD};
	for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++) {
		struct item *item = index_find(&worker->cache->store, key, hash, kinds[i]).item;
		if (item != NULL)
			lock_and_adopt(worker, item);
	}
}

// A bucket's position is also a hash that leads to it.
static void lock_and_adopt_bucket(struct cache_worker *worker, uint64_t hash) {
	lock_take(heap_stripe(&worker->cache->heap, hash));
	recovery_adopt_bucket(worker, hash);
	lock_release(heap_stripe(&worker->cache->heap, hash));
}

// Whether the chunk may be an item whose bucket is unchecked. No write touches such a chunk.
static bool may_be_unchecked_item(const struct cache *cache, const struct slab *slab,
				  const struct item *chunk) {
	const struct store *store = &cache->store;
	if (chunk == NULL)
		return false;
	const struct page *page = &cache->heap.pages[store_page_of(store, chunk)];
	return page->slab == slab && page->unswept &&
	       chunk == slab_chunk(slab, slab_chunk_id(slab, chunk)) &&
	       !line_set_has(cache->recovery.adopted, store_line_of(store, chunk)) &&
	       verify_item_fits(store, chunk);
}

// Gives the hashes of the keys that may own a chunk: its own and, if it is a link, its item's.
static size_t list_owners(const struct cache *cache, const struct slab *slab,
			  const struct item *chunk, uint64_t *hashes) {
	const struct store *store = &cache->store;
	size_t count = 0;
	if (may_be_unchecked_item(cache, slab, chunk))
		hashes[count++] = store_hash(store, item_key(chunk));
	if (!slab_is_chained(slab) || verify_reached(&cache->recovery.verification, chunk))
		return count;
	const struct item *owner = store_at_line(store, ((const struct link *)chunk)->owner_line);
	if (may_be_unchecked_item(cache, slab, owner))
		hashes[count++] = store_hash(store, item_key(owner));
	return count;
}

static void check_owners(struct cache_worker *worker, struct slab *slab, uint32_t page) {
	struct cache *cache = worker->cache;
	for (uint32_t position = 0; position < slab->chunks_per_page;) {
		uint64_t hashes[KEY_BATCH + 1];
		size_t count = 0;
		lock_take(&slab->lock);
		if (!cache->heap.pages[page].unswept)
			position = slab->chunks_per_page;
		for (; position < slab->chunks_per_page && count < KEY_BATCH; position++)
			count += list_owners(cache, slab, slab_page_chunk(slab, page, position),
					     hashes + count);
		lock_release(&slab->lock);
		for (size_t i = 0; i < count; i++)
			prefetch(index_bucket_of(&cache->store, hashes[i]));
		for (size_t i = 0; i < count; i++)
			lock_and_adopt_bucket(worker, hashes[i]);
	}
}

// A chunk that the index does not reach is retired rather than freed, because an lcore may still be
// reading one that the last control plane unlinked. Each item goes to the front of its queue, so
// this works backwards, and the queue follows the order in which a page is filled.
static void sweep_chunks(struct cache_worker *worker, struct slab *slab, uint32_t page) {
	struct cache *cache = worker->cache;
	bool holds_items = slab != &cache->heap.overflow && !slab_is_chained(slab);
	for (uint32_t position = slab->chunks_per_page; position-- > 0;) {
		struct item *chunk = slab_page_chunk(slab, page, position);
		// It counts as reached from now on, so that any later way to it shows as damage.
		if (line_set_add(cache->recovery.verification.reached,
				 store_line_of(&cache->store, chunk)))
			slab_retire(slab, chunk);
		else if (holds_items)
			adopt_item(worker, &cache->classes[slab - cache->heap.slabs], chunk);
	}
}

void recovery_sweep_page(struct cache_worker *worker, uint32_t page) {
	struct cache *cache = worker->cache;
	struct page *state = &cache->heap.pages[page];
	// A page is unswept only as long as it has its first slab.
	struct slab *slab = state->slab;
	if (slab == NULL || !state->unswept)
		return;
	if (cache->recovery.stage <= RECOVERY_CHECKING)
		check_owners(worker, slab, page);
	lock_take_fairly(&slab->lock);
	if (state->unswept)
		sweep_chunks(worker, slab, page);
	state->unswept = false;
	lock_release(&slab->lock);
	cache_worker_sync_item_count(worker);
}

bool recovery_sweep_class(struct cache_worker *worker, struct size_class *size_class) {
	const struct heap *heap = &worker->cache->heap;
	uint32_t end = heap->store->geometry.page_count;
	uint32_t page = gauge_get(&size_class->slab->page_count) > 0
				? (uint32_t)gauge_get(&size_class->swept_below_page)
				: end;
	while (page < end &&
	       !(heap->pages[page].unswept && heap->pages[page].slab == size_class->slab))
		page++;
	if (page < end)
		recovery_sweep_page(worker, page);
	gauge_set(&size_class->swept_below_page, page);
	return page < end;
}

// Large items come first. Their pages take least time to sweep, and the hold-offs are small.
struct size_class *recovery_sweep_pool(struct cache_worker *worker, unsigned pool) {
	for (unsigned number = worker->cache->heap.class_count; number > 0; number--) {
		struct size_class *size_class = cache_class(worker->cache, pool, number);
		if (recovery_sweep_class(worker, size_class))
			return size_class;
	}
	return NULL;
}

// Each stage's step goes on from `position`, and returns true at the stage's end.

// A new mapping has no page tables yet, and filling them takes time in proportion to the store.
static bool map_memory(struct cache_worker *worker, uint64_t *position) {
	struct cache *cache = worker->cache;
	const struct store *store = &cache->store;
	uint64_t start = *position;
	*position = MIN(start + STEP_MAPPED_BYTES, store->geometry.size_bytes);
	if (!store_seek_huge_pages(store, start, *position))
		cache->has_small_pages = true;
	if (cache->settings.lock_memory)
		mlock(store->base + start, *position - start);
	return *position == store->geometry.size_bytes;
}

static bool check_buckets(struct cache_worker *worker, uint64_t *position) {
	const struct verification *verification = &worker->cache->recovery.verification;
	for (uint64_t end = MIN(*position + STEP_BUCKETS, verification->bucket_count);
	     *position < end; ++*position) {
		verify_prefetch(verification, (uint32_t)*position + VERIFY_PREFETCH_BUCKETS);
		lock_and_adopt_bucket(worker, *position);
	}
	return *position == verification->bucket_count;
}

static bool sweep_pages(struct cache_worker *worker, uint64_t *position) {
	const struct store_geometry *geometry = &worker->cache->store.geometry;
	for (uint64_t end = MIN(*position + (STEP_SWEPT_BYTES >> geometry->page_shift),
				geometry->page_count);
	     *position < end; ++*position)
		recovery_sweep_page(worker, geometry->page_count - 1 - (uint32_t)*position);
	CRASH_POINT(recovery_half_done);
	return *position == geometry->page_count;
}

// The last control plane may have left readers in merged buckets, or with an old layout.
static bool await_readers(struct cache_worker *worker, UNUSED uint64_t *position) {
	return heap_synchronize(&worker->cache->heap, worker->reader.counters);
}

bool recovery_step(struct cache_worker *worker) {
	static bool (*const steps[])(struct cache_worker *worker, uint64_t *position) = {
		[RECOVERY_MAPPING] = map_memory,
		[RECOVERY_CHECKING] = check_buckets,
		[RECOVERY_SWEEPING] = sweep_pages,
		[RECOVERY_AWAITING_READERS] = await_readers,
	};
	struct recovery *recovery = &worker->cache->recovery;
	if (recovery->stage == RECOVERY_ENDING)
		return false;
	if (!steps[recovery->stage](worker, &recovery->position))
		return recovery->stage != RECOVERY_AWAITING_READERS;
	recovery->position = 0;
	return ++recovery->stage != RECOVERY_ENDING;
}

bool recovery_open(struct cache *cache, struct verification *verification) {
	struct recovery *recovery = &cache->recovery;
	*recovery =
		(struct recovery){true, cache->next_serial, *verification,
				  line_set_create(&cache->store), .began_ms = clock_steady_ms()};
	*verification = (struct verification){0};
	cache->heap.index_is_fixed = true;
	return recovery->adopted.words != NULL;
}

// A kill in a split or a merge leaves copies of the last bucket's slots in its parent. They must be
// found before a write to the last bucket makes them point at nothing.
void recovery_clear_leftovers(struct cache_worker *worker) {
	act_on_findings(worker->cache);
	uint32_t last = worker->cache->recovery.verification.bucket_count - 1;
	if (last >= INDEX_FIRST_BUCKETS)
		lock_and_adopt_bucket(worker, index_parent(last));
}

void recovery_close(struct cache *cache) {
	struct recovery *recovery = &cache->recovery;
	verify_free(&recovery->verification);
	free(recovery->adopted.words);
	recovery->adopted.words = NULL;
	recovery->is_open = false;
	recovery->stage = RECOVERY_OVER;
	cache->heap.index_is_fixed = false;
}
