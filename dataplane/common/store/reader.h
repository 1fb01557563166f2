// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A thread that reads the store, in either plane: its clock, what it sees as live, and the marks
// and counts of its reads. It takes no lock, allocates nothing and makes no system call (invariant
// 3).
//
// While another thread may write, the caller must be an online RCU reader, and an item is valid
// only until the caller's next quiescent state.

#pragma once

#include "common/store/index.h"
#include "common/store/sampler.h"

// Who sent the request that a reader is serving. It is asked only for a sample.
struct reader_client {
	struct peer (*peer)(const void *context);
	// Told of every read, where `noticed_up_to` asks for that.
	void (*on_read)(const void *context, const struct key_sample *read);
	const void *context;
};

// One for each reading thread, which is its only writer.
struct reader {
	const struct store *store;
	struct lane *lane;
	struct counters *counters; // the lane's
	uint64_t now_ms; // on the store's clock, as of reader_refresh()
	uint32_t now_s;
	// A read leaves the quick path if it brings its sampler's countdown to this or less. That
	// is 0, or UINT32_MAX while `client.on_read` is set, so that one comparison serves both.
	uint32_t noticed_up_to;
	struct sampler samplers[SAMPLE_KINDS];
	uint64_t window_began_ms; // of the samplers
	uint64_t random_state;
	struct reader_client client; // all zero if there is none
};

void reader_init(struct reader *reader, const struct store *store, struct lane *lane);

static inline void reader_set_client(struct reader *reader, struct reader_client client) {
	reader->client = client;
	reader->noticed_up_to = client.on_read != NULL ? UINT32_MAX : 0;
}

static inline struct peer reader_peer(const struct reader *reader) {
	const struct reader_client *client = &reader->client;
	return client->peer != NULL ? client->peer(client->context) : (struct peer){0};
}

void reader_start_sample_window(struct reader *reader);

// Reads the clock. Call it after receiving requests and before answering them.
static inline void reader_refresh(struct reader *reader) {
	reader->now_ms = store_now_ms(reader->store);
	reader->now_s = (uint32_t)(reader->now_ms / 1000);
	if (UNLIKELY(reader->now_ms - reader->window_began_ms >= SAMPLE_WINDOW_MS))
		reader_start_sample_window(reader);
}

// Whether a delayed flush_all has come due and no writer has carried it out yet. The acquire pairs
// with the release in flush_now().
static inline bool reader_flush_is_due(const struct reader *reader) {
	uint32_t deadline_s = atomic_load_explicit(&reader->store->header->flush_deadline_s,
						   memory_order_acquire);
	return deadline_s != 0 && reader->now_s >= deadline_s;
}

// Items with a lower serial are flushed.
static inline uint64_t reader_first_live_serial(const struct reader *reader) {
	if (UNLIKELY(reader_flush_is_due(reader)))
		return UINT64_MAX;
	return atomic_load_explicit(&reader->store->header->flushed_below_serial,
				    memory_order_relaxed);
}

static inline bool reader_sees_flushed(const struct reader *reader, const struct item *item) {
	return item_serial(item) < reader_first_live_serial(reader);
}

// Expired or flushed.
static inline bool reader_sees_dead(const struct reader *reader, const struct item *item) {
	return reader->now_s >= item_deadline_s(item) || reader_sees_flushed(reader, item);
}

// Whether a value is one that `get` returns.
static inline bool item_is_live(const struct item *item, uint32_t now_s,
				uint64_t first_live_serial) {
	return !(item_state(item) & STATE_DELETED) && now_s < item_deadline_s(item) &&
	       item_serial(item) >= first_live_serial;
}

static inline bool reader_sees_live(const struct reader *reader, const struct item *item) {
	return item_is_live(item, reader->now_s, reader_first_live_serial(reader));
}

// Seconds that a live item has left, or -1 if it has no deadline.
static inline int64_t reader_ttl_s(const struct reader *reader, const struct item *item) {
	uint32_t deadline_s = item_deadline_s(item);
	return deadline_s == DEADLINE_NEVER ? -1 : MAX((int64_t)deadline_s - reader->now_s, 0);
}

// Tells eviction of a read. A mark that is at its limit is not written again, or the readers of a
// hot key would take its bucket's cache line from one another at every get.
static inline void reader_mark(union slot *slot) {
	uint8_t frequency = slot_mark(slot) & MARK_FREQUENCY;
	if (frequency < MARK_FREQUENCY)
		slot_set_mark(slot, MARK_FETCHED | (frequency + 1));
}

// Describes a request of the current client, with a weight of 1. `item` may be NULL.
void reader_describe(const struct reader *reader, struct span key, enum key_outcome outcome,
		     const struct item *item, struct key_sample *sample);

// The slow path of reader_note_request().
void reader_sample(struct reader *reader, struct span key, enum key_outcome outcome,
		   const struct item *item);

// Offers a request to its sampler. `item` is the value that a read found, or NULL.
static inline void reader_note_request(struct reader *reader, struct span key,
				       enum key_outcome outcome, const struct item *item) {
	if (UNLIKELY(--reader->samplers[sample_kind_of(outcome)].countdown <=
		     reader->noticed_up_to))
		reader_sample(reader, key, outcome, item);
}

static inline void reader_count_hit(struct reader *reader, const struct item *item) {
	struct page_entry page = store_page_entry(reader->store, item);
	struct counters *counters = reader->counters;
	COUNT(counters, get_hits);
	counter_add(&counters->class_hits[MIN(page.use, CLASS_LIMIT - 1)], 1);
	counter_add(&counters->pool_hits[MIN(page.pool, POOL_LIMIT - 1)], 1);
	if (UNLIKELY(--reader->samplers[SAMPLE_READ].countdown <= reader->noticed_up_to))
		reader_sample(reader, item_key(item), KEY_HIT, item);
}

// `found` is the key's dead or deleted value, if it has one.
void reader_count_miss(struct reader *reader, struct span key, uint64_t hash,
		       const struct item *found);

// Whether a guard, which may be NULL, holds a lease that is still open.
bool reader_sees_open_lease(const struct reader *reader, const struct item *guard);

// Whether a live value is only there until a lease holder replaces it: a placeholder, or stale.
static inline bool item_awaits_fill(const struct item *item) {
	return (item->shape & SHAPE_PLACEHOLDER) || (item_state(item) & STATE_STALE);
}

// Whether a live value, which may be NULL, waits for a fill from the client that `mg` told W.
static inline bool item_has_meta_lease(const struct item *item) {
	return item != NULL && item_awaits_fill(item) && (item_state(item) & STATE_WON);
}

#define LEASE_TOKEN_WAIT 1

// The answer to lease-get.
struct lease_answer {
	uint64_t token; // 0 for a hit, LEASE_TOKEN_WAIT, or a lease
	const struct item *item; // the hit, or else the stale value if there is one
};

// What lease-get offers in place of a hit, given the key's value item or NULL.
const struct item *reader_stale_value(const struct reader *reader, const struct item *value);
