// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/access.h"

#include "common/store/ghost.h"

#define REPEAT_PERIOD_MS 16
#define GOLDEN_RATIO_64 0x9e3779b97f4a7c15ULL

// Eviction counts a key's reads only up to MARK_FREQUENCY, so more hits than that within a moment
// tell nothing. Leaving them out keeps one hot key from filling the log.
static bool is_repeat(struct reader *reader, uint64_t hash) {
	uint32_t *repeat = &reader->lane->accesses.repeats[hash % ACCESS_REPEAT_SLOTS];
	uint32_t name = (uint32_t)(hash / ACCESS_REPEAT_SLOTS + reader->now_ms / REPEAT_PERIOD_MS) *
			(MARK_FREQUENCY + 1);
	uint32_t hits = *repeat - name;
	if (hits == MARK_FREQUENCY)
		return true;
	*repeat = name + (hits < MARK_FREQUENCY ? hits + 1 : 1);
	return false;
}

static uint16_t flush_mark(const struct store *store) {
	uint64_t serial =
		atomic_load_explicit(&store->header->flushed_below_serial, memory_order_relaxed);
	return (uint16_t)(serial * GOLDEN_RATIO_64 >> 48);
}

static bool has_ghost(const struct store *store, uint64_t hash) {
	for (unsigned pool = 0; pool < POOL_LIMIT; pool++)
		if (ghost_find(store, pool, hash) != NULL)
			return true;
	return false;
}

__attribute__((noinline)) void access_append(struct reader *reader, uint64_t hash,
					     enum access_kind kind, const struct item *item) {
	struct access_log *log = &reader->lane->accesses;
	const struct store *store = reader->store;
	if (kind == ACCESS_KIND_HIT && is_repeat(reader, hash))
		return;
	uint32_t produced = atomic_load_explicit(&log->produced, memory_order_relaxed);
	uint32_t consumed = atomic_load_explicit(&log->consumed, memory_order_acquire);
	if (produced - consumed >= ACCESS_LOG_SLOTS ||
	    (item != NULL && (item->shape & SHAPE_PLACEHOLDER)))
		return;
	struct key_access *access = &log->slots[produced % ACCESS_LOG_SLOTS];
	*access = (struct key_access){hash, (uint32_t)(clock_steady_ns() / 1000),
				      .flush_mark = flush_mark(store), .kind = (uint8_t)kind,
				      .has_ghost =
					      kind == ACCESS_KIND_MISS && has_ghost(store, hash)};
	if (item != NULL) {
		access->item_bytes = (uint32_t)item_total_bytes(item);
		access->deadline_s = item_deadline_s(item);
		access->pool = store_page_entry(store, item).pool;
	}
	atomic_store_explicit(&log->produced, produced + 1, memory_order_release);
}

// Why a value that is still in the index is not returned.
static enum miss_reason reason_of(const struct reader *reader, const struct item *item) {
	if (item_state(item) & (STATE_DELETED | STATE_STALE))
		return MISS_DELETED;
	if (reader_sees_flushed(reader, item))
		return MISS_FLUSHED;
	return MISS_EXPIRED;
}

static bool is_value(const struct item *item) {
	return item != NULL && !(item->shape & (SHAPE_GUARD | SHAPE_PLACEHOLDER));
}

void access_note_miss(struct reader *reader, uint64_t hash, const struct item *found) {
	enum miss_reason reason = is_value(found)
					  ? reason_of(reader, found)
					  : removals_find(&reader->store->header->removals, hash);
	access_note(reader, hash,
		    reason == MISS_UNKNOWN ? ACCESS_KIND_MISS : ACCESS_KIND_EXPLAINED_MISS, NULL);
	// Pairs with the fence in collect(), so that whoever sees the count finds the access too.
	atomic_thread_fence(memory_order_release);
	counter_add(&reader->lane->accesses.misses[reason], 1);
}

void access_note_store(struct reader *reader, uint64_t hash, const struct item *item) {
	if (!is_value(item))
		return;
	removals_forget(&reader->store->header->removals, hash);
	access_note(reader, hash, ACCESS_KIND_STORE, item);
}

void access_note_dead(struct reader *reader, uint64_t hash, const struct item *item) {
	if (is_value(item) && !(item_state(item) & STATE_DELETED))
		removals_add(&reader->store->header->removals, hash, reason_of(reader, item));
}

void access_note_delete(struct reader *reader, uint64_t hash, const struct item *live) {
	if (is_value(live))
		removals_add(&reader->store->header->removals, hash, MISS_DELETED);
	access_note(reader, hash, ACCESS_KIND_DELETE, NULL);
}
