// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Handing out and taking back the chunks of a slab. The caller holds the slab's lock for every
// function that is not inline. A page goes back to the heap as soon as its last chunk is free.

#pragma once

#include "store/heap.h"

static inline void slab_lock(struct slab *slab) {
	fair_lock(&slab->lock);
}

// For one step of a long job.
static inline void slab_lock_after_waiter(struct slab *slab) {
	fair_lock_after_waiter(&slab->lock);
}

static inline void slab_unlock(struct slab *slab) {
	fair_unlock(&slab->lock);
}

static inline bool slab_is_chained(const struct slab *slab) {
	return slab->label.use == slab->heap->class_count;
}

// Chunks that are free, or will be after a grace period.
static inline uint64_t slab_spare_chunks(const struct slab *slab) {
	return gauge_get(&slab->free_chunks) + gauge_get(&slab->retired_chunks);
}

// The bits of a chunk's name that give its position in its page.
static inline uint32_t slab_position_bits(const struct slab *slab) {
	return slab->heap->store->geometry.page_shift - (uint32_t)__builtin_ctz(CACHE_LINE_BYTES);
}

// Buckets and links begin with the same two words as an item, and links share its state byte.
static inline struct item *slab_page_chunk(const struct slab *slab, uint32_t page,
					   uint32_t position) {
	const struct store *store = slab->heap->store;
	return (struct item *)(store->base + ((uint64_t)page << store->geometry.page_shift) +
			       (uint64_t)position * slab->chunk_bytes);
}

static inline struct item *slab_chunk(const struct slab *slab, uint32_t name) {
	uint32_t bits = slab_position_bits(slab);
	return slab_page_chunk(slab, name >> bits, name & ((1U << bits) - 1));
}

static inline uint32_t slab_chunk_name(const struct slab *slab, const void *chunk) {
	const struct store *store = slab->heap->store;
	uint32_t within_page =
		(uint32_t)(store_offset_of(store, chunk) & (store_page_bytes(store) - 1));
	return store_page_of(store, chunk) << slab_position_bits(slab) |
	       within_page / slab->chunk_bytes;
}

static inline void chunk_stack_push(const struct slab *slab, struct chunk_stack *stack,
				    void *chunk) {
	((struct item *)chunk)->queue.next = stack->top;
	stack->top = slab_chunk_name(slab, chunk);
	stack->count++;
}

// The stack is not empty.
static inline void *chunk_stack_pop(const struct slab *slab, struct chunk_stack *stack) {
	struct item *chunk = slab_chunk(slab, stack->top);
	stack->top = chunk->queue.next;
	stack->count--;
	return chunk;
}

static inline enum item_place chunk_place(const struct item *chunk) {
	return item_state(chunk) & STATE_PLACE;
}

// Changes the bits of `mask` in a chunk's state. Its one writer needs no locked instruction.
static inline void chunk_change_state(struct item *chunk, uint8_t mask, uint8_t bits) {
	atomic_store_explicit(&chunk->state, (item_state(chunk) & ~mask) | bits,
			      memory_order_relaxed);
}

// NULL if no chunk is within reach.
void *slab_take(struct slab *slab, enum reach reach);
// For a chunk that no reader can hold: never published, or past its grace period.
void slab_free(struct slab *slab, void *chunk);
// For a chunk that has just left the index. What readers see of it stays as it is.
void slab_retire(struct slab *slab, void *chunk);

// Picks a nearly empty page and stops handing out its chunks. 0 unless the slab's other pages have
// room for what is in it.
uint32_t slab_start_draining(struct slab *slab);
bool slab_is_draining(const struct slab *slab, uint32_t page);
// Puts the page back in use, if it has not emptied and left.
void slab_stop_draining(struct slab *slab, uint32_t page);

// Takes over a page, with every chunk in use, when the heap is rebuilt.
void slab_adopt_page(struct slab *slab, uint32_t page);
