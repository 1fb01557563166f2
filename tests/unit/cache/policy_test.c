// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Eviction beside a model of LRU with the same capacity, on a seeded family of workloads.

#include "unit/cache/fixture.h"

#include <math.h>
#include <stdlib.h>
#include <sys/queue.h>

#define STORE_BYTES (8 * MEBIBYTE)
#define LONGEST_VALUE_BYTES 1300
#define KEY_COUNT (1U << 20)
// A workload runs for this many steps for each item that fits. The first third is not scored.
#define STEPS_PER_ITEM 18
#define STEPS_PER_SECOND_DIVISOR 8
#define ALLOWED_LOSS_POINTS 2

struct model_item {
	TAILQ_ENTRY(model_item) links;
	uint32_t deadline_s; // 0 while it is absent
};

struct trial;

// `size` is a share of the items that fit, and means what the step says.
struct workload {
	const char *name;
	void (*step)(struct trial *trial, uint32_t step, uint32_t size);
	double size;
	bool mixed_lengths;
	uint32_t ttl_s;
};

struct trial {
	struct rig *rig;
	const struct workload *workload;
	uint64_t random_state;
	uint32_t capacity_items;
	uint32_t next_new_key;
	uint32_t now_s;
	uint64_t reads, hits, model_hits;
	TAILQ_HEAD(, model_item) model; // the least recently used first
	int64_t model_free_bytes;
	struct model_item items[KEY_COUNT];
};

static size_t length_of(const struct trial *trial, uint64_t number) {
	return trial->workload->mixed_lengths ? LONGEST_VALUE_BYTES - random_below(&number, 4) * 200
					      : 1000;
}

static void model_remove(struct trial *trial, struct model_item *item) {
	TAILQ_REMOVE(&trial->model, item, links);
	trial->model_free_bytes += (int64_t)length_of(trial, (uint64_t)(item - trial->items));
	item->deadline_s = 0;
}

static void model_put(struct trial *trial, uint32_t number, uint32_t deadline_s) {
	struct model_item *item = &trial->items[number];
	if (item->deadline_s != 0)
		model_remove(trial, item);
	item->deadline_s = deadline_s;
	TAILQ_INSERT_TAIL(&trial->model, item, links);
	trial->model_free_bytes -= (int64_t)length_of(trial, number);
	while (trial->model_free_bytes < 0)
		model_remove(trial, TAILQ_FIRST(&trial->model));
}

static void model_set(struct trial *trial, uint32_t number) {
	uint32_t ttl_s = trial->workload->ttl_s;
	model_put(trial, number, ttl_s != 0 ? trial->now_s + ttl_s : DEADLINE_NEVER);
}

// Other tests check the values. These use blank ones, which is several times quicker.
static void cache_set(struct trial *trial, uint32_t number) {
	static const char value[LONGEST_VALUE_BYTES];
	struct cache_worker *worker = trial->rig->worker;
	cache_worker_begin(worker);
	struct write_request request = {
		.key = {(const char *)&number, sizeof(number)},
		.value = {value, length_of(trial, number)},
		.deadline_s = cache_deadline_s(worker, trial->workload->ttl_s),
	};
	assert_int_equal(cache_write(worker, &request).status, CACHE_OK);
	cache_worker_end(worker);
}

// No other thread frees memory, so the reader need not go online.
static bool cache_hits(struct trial *trial, uint32_t number) {
	struct reader *reader = cache_worker_reader(trial->rig->worker);
	struct span key = {(const char *)&number, sizeof(number)};
	return lookup_get(reader, key) != NULL;
}

static void pass_second(struct trial *trial) {
	trial->now_s++;
	rig_pass_time(trial->rig, 1);
	rig_settle(trial->rig);
	for (struct model_item *next, *item = TAILQ_FIRST(&trial->model); item; item = next) {
		next = TAILQ_NEXT(item, links);
		if (item->deadline_s <= trial->now_s)
			model_remove(trial, item);
	}
}

static void set(struct trial *trial, uint32_t number) {
	cache_set(trial, number);
	model_set(trial, number);
}

// Each side stores what it missed, if `fills`.
static void read_key(struct trial *trial, uint32_t number, bool fills) {
	trial->reads++;
	if (cache_hits(trial, number))
		trial->hits++;
	else if (fills)
		cache_set(trial, number);
	if (trial->items[number].deadline_s != 0) {
		trial->model_hits++;
		model_put(trial, number, trial->items[number].deadline_s);
	} else if (fills) {
		model_set(trial, number);
	}
}

static void get(struct trial *trial, uint32_t number) {
	read_key(trial, number, false);
}

static void look_aside(struct trial *trial, uint32_t number) {
	read_key(trial, number, true);
}

static uint32_t uniform(struct trial *trial, uint32_t count) {
	return (uint32_t)random_below(&trial->random_state, count);
}

// Zipf's law with an exponent of 1.
static uint32_t skewed(struct trial *trial, uint32_t count) {
	return (uint32_t)pow(count, uniform(trial, UINT32_MAX) / (double)UINT32_MAX) - 1;
}

// A key that no other step uses.
static uint32_t new_key(struct trial *trial) {
	return KEY_COUNT / 2 + trial->next_new_key++;
}

static void batches_read_once(struct trial *trial, uint32_t step, uint32_t size) {
	set(trial, step);
	for (uint32_t back = size; (step + 1) % size == 0 && back > 0; back--)
		get(trial, step + 1 - back);
}

static void read_after_a_delay(struct trial *trial, uint32_t step, uint32_t size) {
	set(trial, step + size);
	get(trial, step);
}

static void read_after_any_delay(struct trial *trial, uint32_t step, uint32_t size) {
	set(trial, step + size);
	get(trial, step + uniform(trial, size));
}

static void read_at_once_and_later(struct trial *trial, uint32_t step, uint32_t size) {
	read_after_a_delay(trial, step, size);
	get(trial, step + size);
}

static void read_thrice_and_later(struct trial *trial, uint32_t step, uint32_t size) {
	read_at_once_and_later(trial, step, size);
	get(trial, step + size);
	get(trial, step + size);
}

static void few_are_read_later(struct trial *trial, uint32_t step, uint32_t size) {
	set(trial, step + size);
	if (uniform(trial, 10) == 0)
		get(trial, step);
}

static void delay_beside_a_hot_set(struct trial *trial, uint32_t step, uint32_t size) {
	read_after_a_delay(trial, step, size);
	look_aside(trial, KEY_COUNT / 2 + uniform(trial, size));
}

static void loop(struct trial *trial, uint32_t step, uint32_t size) {
	look_aside(trial, step % size);
}

static void loops_that_change(struct trial *trial, uint32_t step, uint32_t size) {
	look_aside(trial, step / (3 * size) * size + step % size);
}

static void scans_amid_skewed_reads(struct trial *trial, uint32_t step, uint32_t size) {
	look_aside(trial, step / size % 3 == 2 ? new_key(trial) : skewed(trial, 4 * size));
}

static void hot_set_slides(struct trial *trial, uint32_t step, uint32_t size) {
	for (int i = 0; i < 2; i++)
		look_aside(trial, step / 2 + uniform(trial, size));
}

static void hot_set_jumps(struct trial *trial, uint32_t step, uint32_t size) {
	for (int i = 0; i < 2; i++)
		look_aside(trial, step / (3 * size) * size + uniform(trial, size));
}

static void mostly_overwrites(struct trial *trial, UNUSED uint32_t step, uint32_t size) {
	set(trial, skewed(trial, size));
	if (uniform(trial, 4) == 0)
		get(trial, skewed(trial, size));
}

static void sessions_rewritten(struct trial *trial, uint32_t step, uint32_t size) {
	set(trial, step / 2 + uniform(trial, size));
	if (uniform(trial, 4) == 0)
		get(trial, step / 2 + uniform(trial, size));
}

static void skewed_reads(struct trial *trial, UNUSED uint32_t step, uint32_t size) {
	look_aside(trial, skewed(trial, size));
}

static const struct workload workloads[] = {
	{"batches, each read once", batches_read_once, .size = 0.33},
	{"large batches, each read once", batches_read_once, 0.8, .mixed_lengths = true},
	{"one read after a delay", read_after_a_delay, .size = 0.45},
	{"reads after any delay", read_after_any_delay, 0.7, .mixed_lengths = true},
	{"a read at once and one later", read_at_once_and_later, .size = 0.4},
	{"three reads at once and one later", read_thrice_and_later, .size = 0.4},
	{"a tenth are read later", few_are_read_later, .size = 0.7},
	{"a delay beside a hot set", delay_beside_a_hot_set, .size = 0.25},
	{"a loop that fits", loop, 0.9, .mixed_lengths = true},
	{"a loop that does not fit", loop, .size = 1.3},
	{"loops that change", loops_that_change, .size = 0.7},
	{"scans amid skewed reads", scans_amid_skewed_reads, 1.5, .mixed_lengths = true},
	{"a hot set that slides", hot_set_slides, .size = 0.6},
	{"a small hot set that jumps", hot_set_jumps, .size = 0.3},
	{"a large hot set that jumps", hot_set_jumps, 0.8, .mixed_lengths = true},
	{"mostly overwrites", mostly_overwrites, .size = 5},
	{"sessions that are rewritten", sessions_rewritten, .size = 0.6},
	{"skewed reads with a short TTL", skewed_reads, 20, .ttl_s = 30},
	{"a delay with a short TTL", read_after_a_delay, 0.4, .ttl_s = 12},
};

// The model gets as many bytes of values as the store holds when it is full.
static void measure_capacity(struct trial *trial) {
	struct rig *rig = trial->rig;
	rig_open(rig);
	for (uint32_t number = 0; rig_counter(rig, COUNTER_evictions) == 0; number++) {
		cache_set(trial, number);
		trial->model_free_bytes += (int64_t)length_of(trial, number);
		trial->capacity_items++;
	}
	rig_close(rig);
}

// Points of hit ratio by which the cache beats the model.
static double run_trial(struct trial *trial) {
	const struct workload *workload = trial->workload;
	TAILQ_INIT(&trial->model);
	measure_capacity(trial);
	rig_open(trial->rig);
	uint32_t steps = STEPS_PER_ITEM * trial->capacity_items;
	for (uint32_t step = 0; step < steps; step++) {
		if (step == steps / 3)
			trial->reads = trial->hits = trial->model_hits = 0;
		if (step % (trial->capacity_items / STEPS_PER_SECOND_DIVISOR) == 0)
			pass_second(trial);
		workload->step(trial, step, (uint32_t)(workload->size * trial->capacity_items));
	}
	rig_close(trial->rig);
	double points = 100.0 / (double)trial->reads;
	print_message("%-36s %5.1f%% hits, LRU %5.1f%%\n", workload->name,
		      points * (double)trial->hits, points * (double)trial->model_hits);
	return points * ((double)trial->hits - (double)trial->model_hits);
}

static void every_workload_is_within_two_points_of_lru(void **state) {
	struct rig *rig = *state;
	rig->settings.store_path = NULL;
	rig->settings.size_bytes = STORE_BYTES;
	unsigned failures = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(workloads); i++) {
		struct trial *trial = test_calloc(1, sizeof(*trial));
		trial->rig = rig;
		trial->workload = &workloads[i];
		trial->random_state = i;
		failures += run_trial(trial) < -ALLOWED_LOSS_POINTS;
		test_free(trial);
	}
	assert_int_equal(failures, 0);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		RIG_TEST(every_workload_is_within_two_points_of_lru),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
