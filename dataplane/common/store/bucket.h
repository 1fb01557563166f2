// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A bucket of the index: one cache line with seven slots.

#pragma once

#include "common/base/sanitizer.h"
#include "common/store/item.h"

#define BUCKET_SLOTS 7

// A slot holds an access mark (8 bits), an item's offset over four (40) and a tag (16). It is empty
// when the tag is 0.
union slot {
	// Writer: the holder of the key's lock, with release. Readers load it with acquire.
	_Atomic uint64_t word;
	// Writer: any reader. A lost or misplaced mark costs a little accuracy and nothing more.
	_Atomic uint8_t mark;
};

#define MARK_FREQUENCY 0x03
#define MARK_FETCHED 0x04
#define SLOT_OFFSET_SHIFT 8
#define SLOT_TAG_SHIFT 48

struct bucket {
	// Writer: the holder of the bucket's lock, with release. Readers load it with acquire.
	_Atomic uint32_t overflow_line;
	uint32_t list_next; // as item.queue.next
	union slot slots[BUCKET_SLOTS];
};

_Static_assert(sizeof(struct bucket) == CACHE_LINE_BYTES, "part of the format");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the mark is a slot's lowest byte");

static inline uint16_t hash_tag(uint64_t hash) {
	uint16_t tag = (uint16_t)(hash >> SLOT_TAG_SHIFT);
	return tag + (tag == 0);
}

static inline uint64_t slot_load(const union slot *slot) {
	return atomic_load_explicit(&slot->word, memory_order_acquire);
}

static inline uint8_t slot_mark(const union slot *slot) {
	return atomic_load_explicit(&slot->mark, memory_order_relaxed);
}

static inline void slot_set_mark(union slot *slot, uint8_t mark) {
	atomic_store_explicit(&slot->mark, mark, memory_order_relaxed);
}

static inline uint16_t word_tag(uint64_t word) {
	return (uint16_t)(word >> SLOT_TAG_SHIFT);
}

// NULL if the slot was empty.
static inline struct item *word_item(const struct store *store, uint64_t word) {
	return store_at(store, (word & ((1ULL << SLOT_TAG_SHIFT) - 1)) >> SLOT_OFFSET_SHIFT << 2);
}

static inline struct bucket *bucket_overflow(const struct store *store,
					     const struct bucket *bucket) {
	return store_at_line(store,
			     atomic_load_explicit(&bucket->overflow_line, memory_order_acquire));
}

// bucket_match() sets bit N if slot N may hold the tag. It is a hint: load the slot to be sure.
#if defined(__SSE2__) && !THREAD_SANITIZER

#include <emmintrin.h>

static inline unsigned bucket_match(const struct bucket *bucket, uint16_t tag) {
	const __m128 *quarters = (const __m128 *)bucket;
	// Gather the upper half of each word, then narrow those to the eight tags.
	__m128i front = _mm_castps_si128(_mm_shuffle_ps(quarters[0], quarters[1], 0xdd));
	__m128i back = _mm_castps_si128(_mm_shuffle_ps(quarters[2], quarters[3], 0xdd));
	__m128i tags = _mm_packs_epi32(_mm_srai_epi32(front, 16), _mm_srai_epi32(back, 16));
	__m128i equal = _mm_cmpeq_epi16(tags, _mm_set1_epi16((short)tag));
	// The first word is the overflow link.
	return (unsigned)_mm_movemask_epi8(_mm_packs_epi16(equal, _mm_setzero_si128())) >> 1;
}

#else

static inline unsigned bucket_match(const struct bucket *bucket, uint16_t tag) {
	unsigned matches = 0;
	for (unsigned i = 0; i < BUCKET_SLOTS; i++)
		matches |= (unsigned)(word_tag(slot_load(&bucket->slots[i])) == tag) << i;
	return matches;
}

#endif
