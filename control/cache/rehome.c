// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// After a change of prefixes, items sit in the pool that their key used to name. There they would
// live by the wrong rules: a login could be evicted by the wildcard's churn.

#include "cache/draft.h"
#include "cache/inspect.h"
#include "cache/pools.h"

static struct cache_result rewrite_value(struct entry *entry, UNUSED const void *request) {
	if (entry->live == NULL)
		return result_of(CACHE_NOT_FOUND);
	struct draft draft = draft_like(entry->live);
	draft.serial = item_serial(entry->live);
	draft.chosen_cas = (struct optional){entry->live->shape & SHAPE_CHOSEN_CAS,
					     item_number(entry->live, SHAPE_CHOSEN_CAS)};
	return result_of(entry_put(entry, &draft) ? CACHE_OK : CACHE_NO_MEMORY);
}

struct strays {
	const struct store *store;
	struct buffer keys; // each after a byte that gives its length
};

static void note_stray(void *context, const struct cache_sighting *sighting) {
	struct strays *strays = context;
	struct span key = item_key(sighting->item);
	if (store_pool_of(strays->store, key) == sighting->pool)
		return;
	char *record = buffer_extend(&strays->keys, 1 + key.length);
	if (record == NULL)
		return;
	record[0] = (char)key.length;
	memcpy(record + 1, key.data, key.length);
}

void pools_rehome(struct cache_worker *worker) {
	struct strays strays = {&worker->cache->store, buffer_growing(SIZE_MAX)};
	uint64_t moved = 0;
	uint64_t left = 0;
	for (struct cache_cursor cursor = {0}; !cursor.finished; buffer_truncate(&strays.keys, 0)) {
		cache_worker_begin(worker);
		cache_walk_step(worker, &cursor, note_stray, &strays);
		for (struct span rest = buffer_span(&strays.keys); rest.length > 0;) {
			struct span key = {rest.data + 1, (unsigned char)rest.data[0]};
			enum cache_status status =
				entry_run(worker, key, rewrite_value, NULL).status;
			moved += status == CACHE_OK;
			left += status == CACHE_NO_MEMORY;
			rest = span_skip(rest, 1 + key.length);
		}
		cache_worker_end(worker);
	}
	buffer_free(&strays.keys);
	if (moved + left > 0)
		log_info("the pools have changed: %llu items moved, and %llu found no room and "
			 "stay in their old pool",
			 (unsigned long long)moved, (unsigned long long)left);
}
