// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reading the index: a linear hash table that grows or shrinks by one bucket at a time. Only the
// control plane changes it. A caller here is an online RCU reader, or holds the key's stripe (the
// writers' lock on its bucket), or has the store to itself, as fsck and recovery do.
//
// A lookup finds every key that is present throughout it. A split copies an entry, then raises the
// bucket count, then clears the old slot. So a lookup that missed reads the count again, and looks
// once more if the key's bucket has changed. A merge of two buckets, and a move of a bucket to
// another page, leave the old one as it is until a grace period has passed.
//
// The store may be damaged, so every number that is read from it is bounded before it is used.

#pragma once

#include "common/base/sanitizer.h"
#include "common/store/item.h"

#define BUCKET_SLOTS 7
#define INDEX_FIRST_BUCKETS 1024
// Ends the walk of a chain that damage has made circular.
#define INDEX_CHAIN_LIMIT 4096

// From its lowest bit, a slot holds an access mark (8 bits), its item's offset divided by four (40)
// and a tag, which is 16 bits of the key's hash. It is empty when the tag is 0.
union slot {
	// Writer: the holder of the key's stripe, with release.
	_Atomic uint64_t word;
	// Writers: any reader, and eviction. They race, and a lost or misplaced mark costs eviction
	// a little accuracy and nothing more.
	_Atomic uint8_t mark;
};

#define MARK_FREQUENCY 0x03 // a count of reads, which stops at 3 and which eviction lowers
#define MARK_FETCHED 0x04 // the value has been read at least once
#define SLOT_OFFSET_SHIFT 8
#define SLOT_TAG_SHIFT 48

struct bucket {
	// The next bucket of the chain, or 0. Writer: the holder of the stripe, with release.
	_Atomic uint32_t overflow_line;
	uint32_t list_next; // lies where item.queue.next does, to link free and retired buckets
	union slot slots[BUCKET_SLOTS];
};

_Static_assert(sizeof(struct bucket) == CACHE_LINE_BYTES, "part of the format");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the mark is a slot's lowest byte");

static inline uint16_t hash_tag(uint64_t hash) {
	uint16_t tag = (uint16_t)(hash >> SLOT_TAG_SHIFT);
	return tag + (tag == 0);
}

// Pairs with the release in index_publish(), so the item is seen whole (invariant 1).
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

// Pairs with the releases in add_overflow(), prune_chain() and move_overflow().
static inline struct bucket *bucket_overflow(const struct store *store,
					     const struct bucket *bucket) {
	return store_at_line(store,
			     atomic_load_explicit(&bucket->overflow_line, memory_order_acquire));
}

// bucket_match() sets bit N if slot N may hold the tag. Its loads are not atomic, so the answer is
// only a hint: slot_load() gives the truth.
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

enum item_kind {
	KIND_VALUE = 0,
	KIND_GUARD = SHAPE_GUARD,
};

// Both are NULL if the key was not found.
struct index_match {
	struct item *item;
	union slot *slot;
};

static inline uint32_t index_bucket_limit(const struct store *store) {
	return (uint32_t)(store->geometry.size_bytes / sizeof(struct bucket) / 2);
}

// Pairs with the releases in index_split() and index_merge().
static inline uint32_t index_bucket_count(const struct store *store) {
	uint32_t count = atomic_load_explicit(&store->header->bucket_count, memory_order_acquire);
	return MIN(MAX(count, INDEX_FIRST_BUCKETS), index_bucket_limit(store));
}

static inline uint32_t index_segment_count(const struct store *store) {
	return (uint32_t)howmany(index_bucket_count(store) * sizeof(struct bucket),
				 store_page_bytes(store));
}

// Linear hashing: a hash whose bucket does not exist yet is in the one that will be split for it.
static inline uint32_t index_position(uint64_t hash, uint32_t bucket_count) {
	uint32_t mask = UINT32_MAX >> __builtin_clz(bucket_count);
	uint32_t position = (uint32_t)hash & mask;
	return position < bucket_count ? position : position & mask >> 1;
}

// The bucket that was split to make the one at `position`.
static inline uint32_t index_parent(uint32_t position) {
	return position & UINT32_MAX >> (__builtin_clz(position) + 1);
}

static inline struct bucket *index_bucket(const struct store *store, uint32_t position) {
	uint64_t offset = (uint64_t)position * sizeof(struct bucket);
	uint32_t shift = store->geometry.page_shift;
	// Pairs with the release in index_move_segment().
	uint64_t page =
		atomic_load_explicit(&store->directory[offset >> shift], memory_order_acquire);
	page = MIN(page, store->geometry.page_count - 1);
	return (struct bucket *)(store->base + (page << shift) + (offset & ((1U << shift) - 1)));
}

static inline struct bucket *index_bucket_of(const struct store *store, uint64_t hash) {
	return index_bucket(store, index_position(hash, index_bucket_count(store)));
}

static inline bool item_answers_to(const struct item *item, struct span key, enum item_kind kind) {
	return item != NULL && (item->shape & SHAPE_GUARD) == kind &&
	       span_equal_short(item_key(item), key);
}

static inline struct index_match index_search(const struct store *store, struct bucket *bucket,
					      struct span key, uint16_t tag, enum item_kind kind) {
	for (unsigned depth = 0; bucket != NULL && depth < INDEX_CHAIN_LIMIT; depth++) {
		for (unsigned hints = bucket_match(bucket, tag); hints != 0; hints &= hints - 1) {
			union slot *slot = &bucket->slots[__builtin_ctz(hints)];
			struct item *item = word_item(store, slot_load(slot));
			if (item_answers_to(item, key, kind))
				return (struct index_match){item, slot};
		}
		bucket = bucket_overflow(store, bucket);
	}
	return (struct index_match){0};
}

// Finds the key's item of one kind, whether or not it is still alive.
static inline struct index_match index_find(const struct store *store, struct span key,
					    uint64_t hash, enum item_kind kind) {
	uint32_t position = index_position(hash, index_bucket_count(store));
	for (;;) {
		struct index_match match = index_search(store, index_bucket(store, position), key,
							hash_tag(hash), kind);
		if (LIKELY(match.item != NULL))
			return match;
		// Pairs with the release in slot_clear(): whoever saw a slot that a split had
		// cleared also sees the count that the split had raised.
		atomic_thread_fence(memory_order_acquire);
		uint32_t searched = position;
		position = index_position(hash, index_bucket_count(store));
		if (LIKELY(position <= searched))
			return match;
	}
}

// The first entry in this one bucket that has the hash's tag. It does not touch the item, so the
// caller can prefetch that before comparing its key.
static inline struct index_match index_guess(const struct store *store, struct bucket *bucket,
					     uint64_t hash) {
	unsigned hints = bucket_match(bucket, hash_tag(hash));
	if (hints == 0)
		return (struct index_match){0};
	union slot *slot = &bucket->slots[__builtin_ctz(hints)];
	return (struct index_match){word_item(store, slot_load(slot)), slot};
}
