// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One key with its stripe held: what every operation reads and changes.

#pragma once

#include "cache/operations.h"
#include "cache/state.h"

// Dead items are removed as the entry opens, so all of these are alive.
struct entry {
	struct cache_worker *worker;
	struct span key;
	uint64_t hash;
	unsigned pool;
	struct index_match value; // live or deleted
	struct item *live; // the value, unless it is deleted
	struct index_match guard;
	bool last_try; // no more room can be made
	size_t admitted_bytes; // 1 more than the length of the value that the rules last passed
};

// An operation decides and acts with the stripe held. If memory is short it returns
// CACHE_NO_MEMORY having changed nothing, and runs again once room has been made. On its last try
// it may act on the failure.
typedef struct cache_result entry_operation(struct entry *entry, const void *request);

struct cache_result entry_run(struct cache_worker *worker, struct span key,
			      entry_operation *operation, const void *request);

static inline struct cache_result result_of(enum cache_status status) {
	return (struct cache_result){.status = status};
}

static inline struct cache_result result_rejected(const char *rule) {
	return (struct cache_result){.status = CACHE_REJECTED, .rule = rule};
}

// A CAS of 0 matches nothing, as in memcached.
static inline bool entry_has_cas(const struct entry *entry, uint64_t cas) {
	return cas != 0 && item_cas(&entry->worker->cache->store, entry->live) == cas;
}

// Gives out the next serial.
uint64_t entry_take_serial(const struct entry *entry);

// These do nothing if there is no such item.
void entry_remove_value(struct entry *entry);
void entry_remove_guard(struct entry *entry);

// These need a live value.
void entry_hide_value(struct entry *entry, uint32_t deadline_s);
void entry_set_deadline(struct entry *entry, uint32_t deadline_s);
