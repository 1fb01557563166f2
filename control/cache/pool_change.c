// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A pool that is gone leaves its pages to an heir, so a change copies nothing and takes no time to
// speak of. Values may then lie in a pool that is not their key's, where they would live by the
// wrong rules: a login could be evicted by the wildcard's traffic. A walk of the index moves them.
// Writes go to the right pool from the start.

#include "cache/pool_change.h"

#include "cache/change_check.h"
#include "cache/inspect.h"
#include "cache/locked_key.h"
#include "cache/pools.h"
#include "cache/size_class.h"
#include "common/base/buffer.h"
#include "store/rebuild.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define STEP_BUCKETS 2048

// What a pool has learnt and counted stays with its name.
static void renumber_pools(struct cache *cache, const struct pool_plan *plan) {
	struct pool pools[POOL_LIMIT] = {0};
	for (unsigned old = 0; old < cache->heap.pool_count; old++) {
		const struct pool_settings *same =
			pool_plan_find(plan, cache->pools[old].settings->name);
		if (same != NULL)
			memcpy(&pools[same - plan->pools], &cache->pools[old], sizeof(struct pool));
	}
	memcpy(cache->pools, pools, sizeof(pools));
}

static void inherit_classes(struct cache *cache, struct size_class *old_classes, unsigned old_count,
			    const uint8_t heirs[POOL_LIMIT]) {
	uint32_t now_s = (uint32_t)(store_now_ms(&cache->store) / 1000);
	for (struct size_class *old = old_classes; old < old_classes + old_count; old++) {
		struct page_entry label = old->slab->label;
		struct size_class *heir = cache_class(cache, heirs[label.pool], label.use);
		lock_take(&heir->slab->lock);
		class_inherit(heir, old, now_s);
		lock_release(&heir->slab->lock);
	}
}

// Each worker remembers the class of its last write.
static void forget_classes(struct cache *cache) {
	lock_take(&cache->workers_lock);
	for (struct cache_worker *worker = cache->workers; worker != NULL; worker = worker->next)
		worker->reservation = (struct reservation){0};
	lock_release(&cache->workers_lock);
}

// False if memory is short.
static bool replace_classes(struct cache *cache, const struct pool_plan *plan,
			    const uint8_t heirs[POOL_LIMIT]) {
	unsigned pool_count = (unsigned)plan->named_count + 1;
	struct slab *slabs = heap_make_slabs(&cache->heap, pool_count);
	struct size_class *classes = classes_create(cache, slabs, pool_count);
	if (classes == NULL) {
		free(slabs);
		return false;
	}
	struct slab *old_slabs = cache->heap.slabs;
	struct size_class *old_classes = cache->classes;
	unsigned old_count = heap_slab_count(&cache->heap);
	pools_withdraw(cache);
	renumber_pools(cache, plan);
	heap_replace_slabs(&cache->heap, slabs, pool_count, heirs);
	cache->classes = classes;
	inherit_classes(cache, old_classes, old_count, heirs);
	forget_classes(cache);
	free(old_classes);
	free(old_slabs);
	return true;
}

int pool_change_apply(struct cache *cache, const struct cache_settings *settings) {
	const struct pool_plan *plan = &settings->plan;
	uint8_t heirs[POOL_LIMIT];
	bool renumbers = pools_find_heirs(&cache->store, plan, heirs) ||
			 plan->named_count != cache->settings.plan.named_count;
	bool moves_keys = !change_keeps_keys_in_place(&cache->store, plan, heirs);
	if (renumbers && !replace_classes(cache, plan, heirs))
		return -ENOMEM;
	cache->settings = *settings;
	pools_configure(cache);
	pools_publish(cache);
	if (moves_keys) {
		cache->pool_move.is_open = true;
		cache->pool_move.position = 0;
		cache->pool_move.left = 0;
	}
	return renumbers;
}

struct misplaced {
	const struct store *store;
	struct buffer keys; // each after a byte that gives its length
};

static void note_misplaced(void *context, const struct cache_walk_item *visited) {
	struct misplaced *misplaced = context;
	struct span key = item_key(visited->item);
	if (store_pool_of(misplaced->store, key) == visited->pool)
		return;
	char *record = buffer_extend(&misplaced->keys, 1 + key.length);
	if (record == NULL)
		return;
	record[0] = (char)key.length;
	memcpy(record + 1, key.data, key.length);
}

// Stores the value anew with the CAS that it had, which puts it in its key's present pool.
static struct cache_result run_rewrite(struct locked_key *locked, UNUSED const void *request) {
	if (locked->live == NULL)
		return result_of(CACHE_NOT_FOUND);
	struct item_spec spec = item_spec_like(locked->live);
	spec.serial = item_serial(locked->live);
	spec.chosen_cas = (struct optional){locked->live->shape & SHAPE_CHOSEN_CAS,
					    item_number(locked->live, SHAPE_CHOSEN_CAS)};
	return result_of(key_put(locked, &spec) ? CACHE_OK : CACHE_NO_MEMORY);
}

static void move_keys(struct cache_worker *worker, struct span keys) {
	struct pool_move *move = &worker->cache->pool_move;
	while (keys.length > 0) {
		struct span key = {keys.data + 1, (unsigned char)keys.data[0]};
		enum cache_status status = key_run(worker, key, run_rewrite, NULL).status;
		move->moved += status == CACHE_OK;
		move->left += status == CACHE_NO_MEMORY;
		keys = span_skip(keys, 1 + key.length);
	}
}

// Values that left a full pool during the walk have made room there, so another walk may do more.
static void end_walk(struct pool_move *move) {
	if (move->left > 0 && move->moved > move->moved_before) {
		move->moved_before = move->moved;
		move->left = 0;
		return;
	}
	if (move->moved + move->left > 0)
		log_info("the pools have changed: %" PRIu64 " items moved, and %" PRIu64
			 " found no room and stay in their old pool",
			 move->moved, move->left);
	move->moved = move->moved_before = move->left = 0;
	move->is_open = false;
}

void pool_move_step(struct cache_worker *worker) {
	struct pool_move *move = &worker->cache->pool_move;
	struct misplaced misplaced = {&worker->cache->store, buffer_growing(SIZE_MAX)};
	struct cache_cursor cursor = {.position = move->position};
	uint64_t tried_before = move->moved + move->left;
	// A bucket with nothing to move takes far less time than one whose values are copied.
	for (uint64_t buckets = 0;
	     buckets + 4 * (move->moved + move->left - tried_before) < STEP_BUCKETS &&
	     !cursor.finished;
	     buckets++) {
		cache_worker_begin(worker);
		cache_walk_step(worker, &cursor, note_misplaced, &misplaced);
		move_keys(worker, buffer_span(&misplaced.keys));
		cache_worker_end(worker);
		buffer_truncate(&misplaced.keys, 0);
	}
	buffer_free(&misplaced.keys);
	move->position = cursor.position;
	if (cursor.finished)
		end_walk(move);
}
