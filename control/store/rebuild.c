// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// No request is served yet. The slabs' locks only keep the rebuilding threads apart.

#include "store/rebuild.h"

#include "common/base/parallel.h"
#include "store/crash_point.h"

// What a thread takes of the work at a time.
#define PAGES_PER_PIECE 64
#define BUCKETS_PER_PIECE 16384

struct job {
	struct heap *heap;
	const struct rebuild *rebuild;
};

// Clears the duplicate slots that a kill in the middle of index_split() has left.
static void clear_leftovers(const struct verification *verification) {
	union slot **slots = (union slot **)verification->leftovers.data;
	for (size_t i = 0; i < verification->leftovers.length / sizeof(void *); i++)
		atomic_store_explicit(&slots[i]->word, 0, memory_order_release);
}

// Counts the index's pages and frees the unused ones. Those need no grace period: a page is
// labelled before its first use and unlabelled after its last grace period, so no reader can be in
// one without a label, nor in an index page that the directory does not yet reach.
static void sort_pages(struct heap *heap, const struct rebuild *rebuild) {
	const struct store *store = heap->store;
	heap->segment_count = index_segment_count(store);
	for (uint32_t i = 0; i < heap->segment_count; i++) {
		heap->pages[store->directory[i]].used = 1;
		heap_count_page(heap, store->directory[i]);
	}
	for (uint32_t page = store->geometry.page_count; page-- > store->geometry.first_page;) {
		struct page_entry *label = &store->page_table[page];
		label->pool = rebuild->pool_now[label->pool];
		if (label->use == PAGE_INDEX_SEGMENT && heap->pages[page].used == 0)
			label->use = PAGE_FREE;
		if (label->use == PAGE_FREE)
			heap_free_page(heap, page);
	}
}

static void rebuild_page(const struct job *job, struct slab *slab, uint32_t page) {
	const struct rebuild *rebuild = job->rebuild;
	// Only the index tells the first chunk of a chain from the rest; see add_chained_items().
	bool holds_items = slab != &job->heap->overflow && !slab_is_chained(slab);
	lock_take(&slab->lock);
	slab_adopt_page(slab, page);
	for (uint32_t position = 0; position < slab->chunks_per_page; position++) {
		struct item *chunk = slab_page_chunk(slab, page, position);
		if (!verify_reached(rebuild->verification, chunk))
			slab_retire(slab, chunk);
		else if (holds_items)
			rebuild->add_item(rebuild->context, chunk);
	}
	lock_release(&slab->lock);
}

static void rebuild_pages(void *context, uint64_t first, uint64_t end) {
	const struct job *job = context;
	for (uint32_t page = (uint32_t)first; page < end; page++) {
		struct page_entry label = job->heap->store->page_table[page];
		if (label.use == PAGE_OVERFLOW_BUCKETS)
			rebuild_page(job, &job->heap->overflow, page);
		else if (label.use != PAGE_FREE && label.use != PAGE_INDEX_SEGMENT)
			rebuild_page(job, heap_slab(job->heap, label.pool, label.use), page);
	}
}

static void add_chained_items(void *context, uint64_t first, uint64_t end) {
	const struct job *job = context;
	const struct store *store = job->heap->store;
	for (uint32_t position = (uint32_t)first; position < end; position++)
		for (struct bucket *bucket = index_bucket(store, position); bucket != NULL;
		     bucket = bucket_overflow(store, bucket))
			for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
				struct item *item = word_item(store, slot_load(&bucket->slots[i]));
				struct slab *slab = item ? heap_slab_of(job->heap, item) : NULL;
				if (slab == NULL || !slab_is_chained(slab))
					continue;
				lock_take(&slab->lock);
				job->rebuild->add_item(job->rebuild->context, item);
				lock_release(&slab->lock);
			}
}

void heap_rebuild(struct heap *heap, const struct rebuild *rebuild) {
	struct job job = {heap, rebuild};
	clear_leftovers(rebuild->verification);
	sort_pages(heap, rebuild);
	parallel_for(rebuild->thread_count, heap->store->geometry.page_count, PAGES_PER_PIECE,
		     rebuild_pages, &job);
	CRASH_POINT(recovery_half_done);
	parallel_for(rebuild->thread_count, index_bucket_count(heap->store), BUCKETS_PER_PIECE,
		     add_chained_items, &job);
}
