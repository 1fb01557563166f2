// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A cache for tests, and values that say whose they are.

#pragma once

#include "cache/cache.h"
#include "cache/inspect.h"
#include "cache/operations.h"
#include "common/base/random.h"
#include "common/store/lookup.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST_VALUE_LIMIT_BYTES (8 * MEBIBYTE)

struct rig {
	struct cache_settings settings;
	struct cache *cache;
	struct cache_worker *worker;
	char path[64];
};

// cmocka's setup and teardown: the state is a rig with settings and a path, not yet open.
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

void rig_open(struct rig *rig);
void rig_close(struct rig *rig);
void rig_add_pool(struct rig *rig, const char *prefix, struct pool_settings pool);

// Checks rig->settings and gives them to the open cache, as a reload does. The ticks do the rest.
int rig_change(struct rig *rig, struct error *error);
// The same for one size, which must be accepted.
void rig_resize(struct rig *rig, uint64_t size_mib);

// One tick, with its pause if it needs one. No other thread is using the cache.
bool rig_tick(struct rig *rig);
// Ticks until nothing is due.
void rig_settle(struct rig *rig);
// Moves the store's clock on, without a tick.
void rig_pass_time(struct rig *rig, uint64_t seconds);

uint64_t rig_counter(struct rig *rig, enum counter counter);
uint64_t rig_value_count(struct rig *rig);
// Fails unless the verification finds nothing, and flushing gives every page of items back.
void rig_assert_sound_and_flush(struct rig *rig);

struct key {
	char text[48];
};

// The prefix and the number, in 16 bytes at least.
struct span key_of(struct key *key, const char *prefix, uint32_t number);

// A value's bytes follow from its key, its generation and its length, and its flags are the
// generation. Generations start at 1.
struct pattern {
	uint32_t generation;
	size_t length;
	int64_t exptime;
};

// These go online and offline themselves.
enum cache_status put_pattern(struct cache_worker *worker, struct span key, struct pattern pattern);
enum cache_status delete_key(struct cache_worker *worker, struct span key, uint32_t holdoff_s);
// The generation, or 0 for a miss. It aborts on a value that is not a pattern.
uint32_t get_pattern(struct cache_worker *worker, struct span key);

bool value_is_pattern(struct span value, struct span key, uint32_t generation);
bool item_holds_pattern(const struct store *store, const struct item *item, struct span key);

// Mostly small, sometimes chained.
size_t random_length(uint64_t *random_state);

// Zeroed memory that a forked child shares.
void *share_memory(size_t bytes);
// The child dies with its parent.
pid_t fork_child(void);
