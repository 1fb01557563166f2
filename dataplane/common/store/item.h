// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// An item in the store: a header, the optional fields that its shape names, the key, the value.
// A value too large for one chunk goes on in a chain of further chunks, each a struct link.
//
// Once an item is published, only its deadline, its state and its list links change (invariant 1).
// Writers hold the key's stripe, the lock of the item's size class, or both. Readers hold neither.

#pragma once

#include "common/store/store.h"

#include <stddef.h>

// Bits of item.shape. Optional fields are laid out in this order.
enum item_shape {
	SHAPE_CHAINED = 1 << 0, // struct item_chain
	SHAPE_TIMER = 1 << 1, // struct list_links, for the ring of short lifetimes
	SHAPE_VERSION = 1 << 2, // 64 bits
	SHAPE_CHOSEN_CAS = 1 << 3, // 64 bits, when the CAS is not the serial
	SHAPE_FLAGS_LOW = 1 << 4, // 32 bits
	SHAPE_FLAGS_HIGH = 1 << 5, // 32 bits
	SHAPE_PLACEHOLDER = 1 << 6, // no field: meta's N made it, for a lease holder to fill
	SHAPE_GUARD = 1 << 7, // no field: the value is a struct guard
};

#define SHAPE_EIGHT_BYTE_FIELDS (SHAPE_CHAINED | SHAPE_TIMER | SHAPE_VERSION | SHAPE_CHOSEN_CAS)
#define SHAPE_FOUR_BYTE_FIELDS (SHAPE_FLAGS_LOW | SHAPE_FLAGS_HIGH)

// Bits of item.state.
enum item_state {
	STATE_PLACE = 0x07, // an enum item_place
	STATE_DELETED = 1 << 3, // kept only for lease-get
	STATE_STALE = 1 << 4, // meta's X
	STATE_WON = 1 << 5, // on a value, mg has told a client W; on a guard, its lease stands
	STATE_TIMED = 1 << 6, // on the ring of short lifetimes
};

// The eviction queue that a chunk is on. Readers ignore it.
enum item_place {
	PLACE_NONE, // free, retired or not yet published
	PLACE_DELETED,
	PLACE_SMALL,
	PLACE_MAIN,
	PLACE_PROTECTED,
	PLACE_LINK, // no queue: a later chunk of a chained item
};

#define DEADLINE_NEVER UINT32_MAX

struct list_links {
	uint32_t previous;
	uint32_t next;
};

struct item {
	struct list_links queue; // writer: the holder of the class's lock
	_Atomic uint8_t state; // writer: the holder of the key's stripe
	uint8_t shape;
	uint8_t key_bytes;
	uint8_t serial_high;
	_Atomic uint32_t deadline_s; // writer: the holder of the stripe and the class's lock
	uint32_t serial_low;
	uint16_t serial_middle;
	uint16_t value_bytes; // 0 when chained
	char tail[];
};

struct item_chain {
	_Atomic uint32_t first_line; // writer: the holder of both locks, with release
	uint32_t value_bytes;
};

// A later chunk of a chained item.
struct link {
	// The item's first chunk, by its cache line.
	uint32_t owner_line; // writer: the holder of the stripe and the class's lock
	uint32_t list_next; // lies where item.queue.next does, to link free and retired chunks
	_Atomic uint8_t state; // lies where item.state does, so that a walk can skip links
	_Atomic uint32_t next_line; // writer: the holder of both locks, with release
	char bytes[];
};

// A key's lease, hold-off and tombstone. A guard is an item of its own under the same key, so that
// a delete can leave the old value where it lies, for lease-get, without copying it. Times are on
// the store's clock, and one that has passed means "none".
struct guard {
	uint64_t lease_until_ms; // if the guard has STATE_WON; the token is the guard's serial
	uint64_t holdoff_until_ms;
	uint64_t version;
	uint64_t version_until_ms;
	uint64_t is_tombstone; // if 0, `version` does no more than refuse writes of lower versions
};

_Static_assert(sizeof(struct item) == 24 && sizeof(struct link) == 16, "part of the format");

static inline size_t shape_field_bytes(unsigned shape) {
	// The eight-byte fields are counted twice, once in each copy of the shape.
	unsigned twice = (shape & UINT8_MAX) * 0x101;
	return 4 * (size_t)__builtin_popcount(
			   twice & (SHAPE_EIGHT_BYTE_FIELDS * 0x101 | SHAPE_FOUR_BYTE_FIELDS));
}

static inline void *item_field(const struct item *item, enum item_shape field) {
	return (char *)item->tail + shape_field_bytes(item->shape & (field - 1));
}

// The number in an optional field, or 0 if the item lacks the field.
static inline uint64_t item_number(const struct item *item, enum item_shape field) {
	uint64_t number = 0;
	if (item->shape & field)
		memcpy(&number, item_field(item, field), shape_field_bytes(field));
	return number;
}

static inline uint8_t item_state(const struct item *item) {
	return atomic_load_explicit(&item->state, memory_order_relaxed);
}

static inline uint32_t item_deadline_s(const struct item *item) {
	return atomic_load_explicit(&item->deadline_s, memory_order_relaxed);
}

// Serials number all writes to a store, from 2 up, and never repeat.
static inline uint64_t item_serial(const struct item *item) {
	uint64_t word; // the low and the middle part in one load, and then value_bytes
	memcpy(&word, (const char *)item + offsetof(struct item, serial_low), sizeof(word));
	return (uint64_t)item->serial_high << 48 | (word << 16 >> 16);
}

static inline uint64_t item_cas(const struct store *store, const struct item *item) {
	if (!atomic_load_explicit(&store->header->cas_enabled, memory_order_relaxed))
		return 0;
	return item->shape & SHAPE_CHOSEN_CAS ? item_number(item, SHAPE_CHOSEN_CAS)
					      : item_serial(item);
}

static inline uint64_t item_flags(const struct item *item) {
	if (LIKELY(!(item->shape & SHAPE_FOUR_BYTE_FIELDS)))
		return 0;
	return item_number(item, SHAPE_FLAGS_HIGH) << 32 | item_number(item, SHAPE_FLAGS_LOW);
}

static inline struct span item_key(const struct item *item) {
	return (struct span){item->tail + shape_field_bytes(item->shape), item->key_bytes};
}

static inline struct item_chain *item_chain(const struct item *item) {
	return item_field(item, SHAPE_CHAINED);
}

static inline uint32_t item_value_bytes(const struct item *item) {
	return UNLIKELY(item->shape & SHAPE_CHAINED) ? item_chain(item)->value_bytes
						     : item->value_bytes;
}

static inline size_t item_total_bytes(const struct item *item) {
	return sizeof(*item) + shape_field_bytes(item->shape) + item->key_bytes +
	       item_value_bytes(item);
}

static inline char *item_value_start(const struct item *item) {
	return (char *)item_key(item).data + item->key_bytes;
}

static inline struct guard item_guard(const struct item *item) {
	struct guard guard;
	memcpy(&guard, item_value_start(item), sizeof(guard));
	return guard;
}

// Pairs with the release in move_link().
static inline struct link *link_at(const struct store *store, const _Atomic uint32_t *line) {
	return store_at_line(store, atomic_load_explicit(line, memory_order_acquire));
}

static inline struct link *item_first_link(const struct store *store, const struct item *item) {
	return item->shape & SHAPE_CHAINED ? link_at(store, &item_chain(item)->first_line) : NULL;
}

// Walks the pieces of a value: one for each chunk that holds part of it.
struct value_cursor {
	const struct store *store;
	char *data;
	size_t length; // of the piece at `data`
	size_t later_bytes; // in the pieces after it
	const _Atomic uint32_t *next_line;
};

struct value_cursor value_cursor_start(const struct store *store, const struct item *item);

// Moves on by `count` bytes, at most `length`. At the value's end, `length` is 0.
void value_cursor_advance(struct value_cursor *cursor, size_t count);

void item_copy_chained_value(const struct store *store, const struct item *item, char *target);

// Copies item_value_bytes() bytes.
static inline void item_copy_value(const struct store *store, const struct item *item,
				   char *target) {
	if (UNLIKELY(item->shape & SHAPE_CHAINED))
		item_copy_chained_value(store, item, target);
	else
		span_copy_to(target, (struct span){item_value_start(item), item->value_bytes});
}
