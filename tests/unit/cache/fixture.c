// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "unit/cache/fixture.h"

#include "common/base/random.h"
#include "common/store/verify.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

// Replaces the C library's, from which a new store takes the seed of its hash. Keys then collide
// alike in every run, and a failure repeats. $MEMLANE_UNIT_SEED gives another series.
ssize_t getrandom(void *buffer, size_t length, UNUSED unsigned flags) {
	static uint64_t calls;
	const char *series = getenv("MEMLANE_UNIT_SEED");
	uint64_t state = (series != NULL ? strtoull(series, NULL, 10) << 32 : 0) + calls++;
	for (size_t i = 0; i < length; i++)
		((uint8_t *)buffer)[i] = (uint8_t)random_next(&state);
	return (ssize_t)length;
}

int rig_setup(void **state) {
	struct rig *rig = calloc(1, sizeof(*rig));
	if (rig == NULL)
		return -1;
	snprintf(rig->path, sizeof(rig->path), "/dev/shm/memlane-test-%d", getpid());
	rig->settings = (struct cache_settings){
		.store_path = rig->path,
		.size_bytes = 16 * MEBIBYTE,
		.value_limit_bytes = TEST_VALUE_LIMIT_BYTES,
		.smallest_chunk_bytes = 64,
		.growth_factor = 1.07,
		.lease_s = 10,
		.stale_s = 10,
	};
	*state = rig;
	return 0;
}

int rig_teardown(void **state) {
	struct rig *rig = *state;
	unlink(rig->path);
	rig_close(rig);
	free(rig);
	return 0;
}

void rig_open(struct rig *rig) {
	struct error error;
	if (cache_open(&rig->settings, &rig->cache, &error) < 0)
		fail_msg("%s", error.text);
	rig->worker = cache_worker_join(rig->cache);
}

void rig_close(struct rig *rig) {
	if (rig->cache == NULL)
		return;
	cache_worker_leave(rig->worker);
	cache_close(rig->cache);
	rig->cache = NULL;
}

void rig_add_pool(struct rig *rig, const char *prefix, struct pool_settings pool) {
	struct pool_plan *plan = &rig->settings.plan;
	snprintf(pool.name, sizeof(pool.name), "%s", prefix);
	plan->pools[++plan->named_count] = pool;
	struct pool_prefix *row = &plan->prefixes[plan->prefix_count++];
	row->pool = (uint8_t)plan->named_count;
	row->length = (uint8_t)snprintf(row->text, sizeof(row->text), "%s", prefix);
}

int rig_change(struct rig *rig, struct error *error) {
	int status = cache_check_change(rig->worker, &rig->settings, error);
	return status < 0 ? status : cache_change(rig->cache, &rig->settings, error);
}

void rig_resize(struct rig *rig, uint64_t size_mib) {
	struct error error;
	rig->settings.size_bytes = size_mib * MEBIBYTE;
	if (rig_change(rig, &error) < 0)
		fail_msg("%s", error.text);
}

bool rig_tick(struct rig *rig) {
	bool more = cache_tick(rig->worker);
	return cache_needs_pause(rig->cache) ? cache_use_pause(rig->worker) : more;
}

void rig_settle(struct rig *rig) {
	while (rig_tick(rig))
		continue;
}

void rig_pass_time(struct rig *rig, uint64_t seconds) {
	cache_store(rig->cache)->header->clock_offset_ms += seconds * 1000;
}

uint64_t rig_counter(struct rig *rig, enum counter counter) {
	return cache_worker_reader(rig->worker)->counters->named[counter];
}

uint64_t rig_value_count(struct rig *rig) {
	uint64_t count = 0;
	for (unsigned pool = 0; pool <= rig->settings.plan.named_count; pool++)
		count += cache_pool_report(rig->cache, pool).values;
	return count;
}

void rig_assert_sound_and_flush(struct rig *rig) {
	const struct store *store = cache_store(rig->cache);
	struct verify_report report;
	struct error error;
	rig_settle(rig);
	assert_int_equal(verify_check(store, &report, &error), 0);
	for (int finding = 0; finding < FINDING_COUNT; finding++)
		assert_int_equal(report.findings[finding], 0);
	cache_flush(rig->worker, 1);
	rig_settle(rig);
	struct memory_report memory = cache_memory_report(rig->cache);
	assert_int_equal(rig_value_count(rig), 0);
	assert_int_equal(memory.free_page_bytes + memory.index_bytes,
			 store->geometry.heap_page_count * store_page_bytes(store));
}

struct span key_of(struct key *key, const char *prefix, uint32_t number) {
	snprintf(key->text, sizeof(key->text), "%s%0*u", prefix, 16 - (int)strlen(prefix), number);
	return span_of(key->text);
}

static char *pattern_bytes(struct span key, uint32_t generation, size_t length) {
	uint64_t state =
		XXH3_64bits_withSeed(key.data, key.length, (uint64_t)generation << 32 | length);
	uint64_t *words = malloc(length + sizeof(*words));
	if (words == NULL)
		abort();
	for (size_t i = 0; i <= length / sizeof(*words); i++)
		words[i] = random_next(&state);
	return (char *)words;
}

enum cache_status put_pattern(struct cache_worker *worker, struct span key,
			      struct pattern pattern) {
	char *bytes = pattern_bytes(key, pattern.generation, pattern.length);
	cache_worker_begin(worker);
	struct write_request request = {
		.key = key,
		.value = {bytes, pattern.length},
		.flags = pattern.generation,
		.deadline_s = cache_deadline_s(worker, pattern.exptime),
	};
	enum cache_status status = cache_write(worker, &request).status;
	cache_worker_end(worker);
	free(bytes);
	return status;
}

enum cache_status delete_key(struct cache_worker *worker, struct span key, uint32_t holdoff_s) {
	cache_worker_begin(worker);
	enum cache_status status =
		cache_delete(worker, &(struct delete_request){.key = key, .holdoff_s = holdoff_s})
			.status;
	cache_worker_end(worker);
	return status;
}

bool value_is_pattern(struct span value, struct span key, uint32_t generation) {
	char *expected = pattern_bytes(key, generation, value.length);
	bool is_equal = span_equal(value, (struct span){expected, value.length});
	free(expected);
	return is_equal;
}

bool item_holds_pattern(const struct store *store, const struct item *item, struct span key) {
	size_t length = item_value_bytes(item);
	if (length > TEST_VALUE_LIMIT_BYTES || !span_equal(item_key(item), key))
		return false;
	char *value = malloc(length + 1);
	if (value == NULL)
		abort();
	item_copy_value(store, item, value);
	bool holds =
		value_is_pattern((struct span){value, length}, key, (uint32_t)item_flags(item));
	free(value);
	return holds;
}

uint32_t get_pattern(struct cache_worker *worker, struct span key) {
	struct reader *reader = cache_worker_reader(worker);
	cache_worker_begin(worker);
	const struct item *item = lookup_get(reader, key);
	if (item != NULL && !item_holds_pattern(reader->store, item, key)) {
		print_error("%.*s has a wrong value\n", SPAN_FORMAT(key));
		abort();
	}
	uint32_t generation = item ? (uint32_t)item_flags(item) : 0;
	cache_worker_end(worker);
	return generation;
}

size_t random_length(uint64_t *random_state) {
	static const size_t limits[] = {40,  40,  40,  40,  40,  40,   40,   40,
					300, 300, 300, 300, 300, 3000, 3000, 30000};
	return random_below(random_state, limits[random_below(random_state, ARRAY_LENGTH(limits))]);
}

void *share_memory(size_t bytes) {
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

pid_t fork_child(void) {
	pid_t child = fork();
	assert_true(child >= 0);
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		// A failed assertion must end the child, not run the parent's later tests in it.
		setenv("CMOCKA_TEST_ABORT", "1", 1);
	}
	return child;
}
