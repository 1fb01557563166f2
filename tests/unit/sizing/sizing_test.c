// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The estimates of control/stats/sizing.c, beside real caches whose answers are known.

#include "../cache/fixture.h"
#include "stats/sizing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STORE_BYTES (8 * MEBIBYTE)
#define VALUE_BYTES 400
#define ITEMS_THAT_FIT 17000 // roughly
#define REQUESTS_PER_TICK 100

// A cache on which time passes with the requests.
struct server {
	struct rig *rig;
	struct sizing *sizing;
	uint64_t requests;
};

static void tick(struct server *server) {
	cache_store(server->rig->cache)->header->clock_offset_ms += CACHE_TICK_MS;
	cache_tick(server->rig->worker);
	sizing_tick(server->sizing);
}

static void count_request(struct server *server) {
	if (++server->requests % REQUESTS_PER_TICK == 0)
		tick(server);
}

static void set_sized(struct server *server, uint32_t number, size_t bytes, int64_t ttl_s) {
	static const char zeros[8 * VALUE_BYTES];
	struct cache_worker *worker = server->rig->worker;
	struct key key;
	cache_worker_begin(worker);
	struct write_request write = {.key = key_of(&key, "", number),
				      .value = {zeros, bytes},
				      .deadline_s = cache_deadline_s(worker, ttl_s)};
	assert_int_equal(cache_write(worker, &write).status, CACHE_OK);
	cache_worker_end(worker);
	count_request(server);
}

static void set(struct server *server, uint32_t number, int64_t ttl_s) {
	set_sized(server, number, VALUE_BYTES, ttl_s);
}

static bool get(struct server *server, uint32_t number) {
	struct cache_worker *worker = server->rig->worker;
	struct key key;
	cache_worker_begin(worker);
	bool hit = lookup_get(cache_worker_reader(worker), key_of(&key, "", number)) != NULL;
	cache_worker_end(worker);
	count_request(server);
	return hit;
}

static void delete(struct server *server, uint32_t number) {
	struct key key;
	delete_key(server->rig->worker, key_of(&key, "", number), 0);
	count_request(server);
}

static void start_sizing(struct server *server) {
	sizing_destroy(server->sizing);
	server->sizing = sizing_create();
	sizing_start(server->sizing, server->rig->cache);
}

// The hash's seed is fixed, so that every run samples the same keys.
static void open_store(struct server *server, uint64_t size_bytes) {
	rig_close(server->rig);
	unlink(server->rig->path);
	server->rig->settings.size_bytes = size_bytes;
	rig_open(server->rig);
	struct store *store = (struct store *)cache_store(server->rig->cache);
	store->hash_seed = store->header->hash_seed = 1;
}

static struct server start(struct rig *rig, uint64_t size_bytes) {
	struct server server = {.rig = rig};
	open_store(&server, size_bytes);
	start_sizing(&server);
	return server;
}

struct search {
	const char *name;
	char value[32];
};

static void keep_if_named(void *context, struct span name, struct span value) {
	struct search *search = context;
	if (span_equal(name, span_of(search->name)))
		snprintf(search->value, sizeof(search->value), "%.*s", SPAN_FORMAT(value));
}

static struct search find_stat(struct server *server, const char *name) {
	struct search search = {.name = name};
	struct stat_writer writer = {keep_if_named, &search};
	sizing_print_misses(server->sizing, &writer);
	sizing_print(server->sizing, &writer);
	return search;
}

// NAN if it is not shown.
static double stat_of(struct server *server, const char *name) {
	struct search search = find_stat(server, name);
	return search.value[0] != '\0' ? strtod(search.value, NULL) : NAN;
}

static void assert_status(struct server *server, const char *expected) {
	struct search search = find_stat(server, "status");
	assert_string_equal(search.value, expected);
}

static void assert_stat(struct server *server, const char *name, double expected, double margin) {
	double value = stat_of(server, name);
	if (!(fabs(value - expected) <= margin))
		fail_msg("%s is %g, and should be %g within %g", name, value, expected, margin);
}

// Overflows the log until one key in `one_in` is sampled.
static void thin_sample(struct server *server, unsigned one_in) {
	for (uint32_t number = UINT32_MAX; stat_of(server, "sample_one_in") < one_in;)
		for (unsigned i = 0; i < ACCESS_LOG_SLOTS * one_in; i++, server->requests = 0)
			get(server, number--);
	sizing_reset(server->sizing);
}

// The miss ratio at other sizes. A workload makes one step, and returns how its read went.

enum outcome {
	NO_READ,
	HIT,
	MISS
};

typedef enum outcome workload(struct server *server, uint32_t step, uint64_t *random);

// Zipf with an exponent of 1.
static uint32_t popular_key(uint64_t *random, uint32_t key_count) {
	return (uint32_t)pow(key_count, (double)random_below(random, UINT32_MAX) / UINT32_MAX);
}

static enum outcome look_aside(struct server *server, uint32_t number, size_t bytes,
			       int64_t ttl_s) {
	if (get(server, number))
		return HIT;
	server->requests--; // so that time passes alike at every size
	set_sized(server, number, bytes, ttl_s);
	return MISS;
}

static enum outcome varied_sizes(struct server *server, UNUSED uint32_t step, uint64_t *random) {
	uint32_t number = popular_key(random, 30000) + (uint32_t)random_below(random, 4000);
	return look_aside(server, number, (VALUE_BYTES / 4) << number % 6, 0);
}

static enum outcome invalidations(struct server *server, uint32_t step, uint64_t *random) {
	uint32_t number = (uint32_t)random_below(random, 2 * (uint64_t)ITEMS_THAT_FIT);
	if (step == 70000)
		cache_flush(server->rig->worker, 0);
	if (step % 10 == 0)
		delete (server, number);
	else if (step % 10 == 1)
		set(server, number, 0);
	else
		return look_aside(server, number, VALUE_BYTES, number % 8 == 0 ? 3 : 10);
	return NO_READ;
}

// Keys 1000 to 1999 take most of a pool that refuses writes when full.
static enum outcome beside_logins(struct server *server, uint32_t step, uint64_t *random) {
	if (step < 1000)
		set_sized(server, 1000 + step, 4 * (size_t)VALUE_BYTES, 0);
	return look_aside(server, 2000 + (uint32_t)random_below(random, 30000), VALUE_BYTES, 0);
}

// Each key is read once, some time after it is written, and is never filled.
static enum outcome delayed_reads(struct server *server, uint32_t step, uint64_t *random) {
	set(server, step, 0);
	uint32_t delay = (uint32_t)random_below(random, 3 * (uint64_t)ITEMS_THAT_FIT);
	return step % 2 == 0 || step < delay ? NO_READ : get(server, step - delay) ? HIT : MISS;
}

static double run(struct server *server, workload *step, uint32_t step_count) {
	uint64_t random = 1;
	double outcomes[MISS + 1] = {0};
	for (uint32_t i = 0; i < step_count; i++)
		outcomes[step(server, i, &random)]++;
	return outcomes[MISS] / (outcomes[HIT] + outcomes[MISS]);
}

static void compare_with_real_stores(struct rig *rig, workload *step) {
	static const char *const names[] = {"half:miss_ratio", "same:miss_ratio",
					    "twice:miss_ratio", "four_times:miss_ratio"};
	double estimated[ARRAY_LENGTH(names)], measured[ARRAY_LENGTH(names)];
	for (size_t scale = 0; scale < ARRAY_LENGTH(names); scale++) {
		struct server server = start(rig, STORE_BYTES / 2 << scale);
		thin_sample(&server, 8);
		measured[scale] = run(&server, step, 90000);
		for (size_t other = 0; scale == 1 && other < ARRAY_LENGTH(names); other++)
			estimated[other] = stat_of(&server, names[other]);
		sizing_destroy(server.sizing);
	}
	for (size_t scale = 0; scale < ARRAY_LENGTH(names); scale++)
		if (!(fabs(estimated[scale] - measured[scale]) <= 0.02))
			fail_msg("%s is %.4f, but a store of that size has %.4f", names[scale],
				 estimated[scale], measured[scale]);
}

static void test_estimates_for_varied_sizes(void **state) {
	compare_with_real_stores(*state, varied_sizes);
}

static void test_estimates_for_deletes_overwrites_ttls_and_a_flush(void **state) {
	compare_with_real_stores(*state, invalidations);
}

static void test_estimates_for_delayed_reads(void **state) {
	compare_with_real_stores(*state, delayed_reads);
}

static void test_estimates_beside_a_pool_that_evicts_nothing(void **state) {
	rig_add_pool(
		*state, "0000000000001",
		(struct pool_settings){.share_bytes = 1900 * KIBIBYTE, .refuse_when_full = true});
	compare_with_real_stores(*state, beside_logins);
}

// The real store evicts these keys and has them filled again, with a new TTL. A larger one keeps
// them, and so meets their first deadline instead.
static void test_a_larger_store_gets_no_fill_after_its_hit(void **state) {
	struct server server = start(*state, STORE_BYTES / 2);
	// Few enough for every key to be sampled.
	for (uint32_t i = 0; i < ITEMS_THAT_FIT / 4; i++)
		set_sized(&server, i, 4 * (size_t)VALUE_BYTES, 100);
	for (int pass = 0; pass < 2; pass++) {
		rig_pass_time(server.rig, 60);
		for (uint32_t i = 0; i < 1000; i++)
			assert_int_equal(look_aside(&server, i, VALUE_BYTES, 100),
					 pass == 0 ? MISS : HIT);
	}
	assert_stat(&server, "four_times:miss_ratio", 0.5, 0);
	sizing_destroy(server.sizing);
}

static void test_no_estimate_from_few_reads_or_unseen_writes(void **state) {
	struct server server = start(*state, STORE_BYTES);
	for (uint32_t i = 0; i < 2000; i++)
		set(&server, i, 0);
	for (uint32_t i = 0; i < 2000; i++) {
		if (i == 900) {
			assert_status(&server, "too_few_samples");
			assert_true(isnan(stat_of(&server, "twice:miss_ratio")));
		}
		get(&server, i);
	}
	assert_status(&server, "ok");
	start_sizing(&server);
	for (uint32_t i = 0; i < 2000; i++)
		get(&server, i);
	assert_status(&server, "warming_up");
	assert_true(isnan(stat_of(&server, "half:miss_ratio")));
	sizing_destroy(server.sizing);
}

static void test_the_sample_thins_and_recovers(void **state) {
	struct server server = start(*state, STORE_BYTES);
	for (unsigned i = 0; i < 5000; i++, server.requests = 0)
		get(&server, 1), set(&server, 1, 0);
	assert_stat(&server, "sample_one_in", 2, 0);
	rig_pass_time(server.rig, 61);
	assert_stat(&server, "sample_one_in", 1, 0);
	// Hits on one hot key do not fill the log.
	for (unsigned i = 0; i < 5000; i++, server.requests = 0)
		get(&server, 1);
	assert_stat(&server, "sample_one_in", 1, 0);
	// The table must cover eight stores' worth, which is over sixteen tables of these.
	for (uint32_t i = 0; i < 300000; i++)
		set(&server, i, 0);
	assert_stat(&server, "sample_one_in", 32, 0);
	assert_stat(&server, "sampled_keys", 8192, 0);
	sizing_destroy(server.sizing);
}

// Why reads miss.

static double get_range(struct server *server, uint32_t first, uint32_t count) {
	double misses = 0;
	for (uint32_t i = 0; i < count; i++)
		misses += !get(server, first + i);
	return misses;
}

// Reads five groups of keys in turn, each of which was lost in its own way. They outnumber the
// table of recent removals, so the sample has to tell most of them apart.
static void check_reasons(struct rig *rig, unsigned one_in, uint32_t count, size_t bytes,
			  double margin) {
	static const char *const names[] = {"miss_flushed", "miss_expired", "miss_deleted",
					    "miss_evicted", "miss_never_set"};
	struct server server = start(rig, STORE_BYTES / 4);
	thin_sample(&server, one_in);
	for (uint32_t i = 0; i < count; i++)
		set_sized(&server, i, bytes, 0);
	cache_flush(rig->worker, 0);
	for (uint32_t i = 0; i < count; i++) {
		set_sized(&server, count + i, bytes, 100);
		set_sized(&server, 2 * count + i, bytes, 0);
		delete (&server, 2 * count + i);
		set_sized(&server, 3 * count + i, bytes, 0);
	}
	rig_pass_time(rig, 100);
	double misses[ARRAY_LENGTH(names)] = {0}, sum = 0;
	for (uint32_t i = 0; i < count; i++)
		for (uint32_t group = 0; group < ARRAY_LENGTH(names); group++)
			misses[group] += !get(&server, group * count + i);
	for (uint32_t group = 0; group < ARRAY_LENGTH(names); group++) {
		assert_true(misses[group] > count / 4.0);
		assert_stat(&server, names[group], misses[group], margin * count);
		sum += stat_of(&server, names[group]) - misses[group];
	}
	assert_true(sum + stat_of(&server, "miss_unknown") == 0);
	sizing_destroy(server.sizing);
}

static void test_reasons_are_exact_while_every_key_is_sampled(void **state) {
	check_reasons(*state, 1, 1500, 1600, 0);
}

static void test_reasons_from_a_sample(void **state) {
	check_reasons(*state, 8, 12000, VALUE_BYTES, 0.08);
}

static void test_evictions_from_before_a_restart(void **state) {
	struct server server = start(*state, STORE_BYTES);
	for (uint32_t i = 0; i < ITEMS_THAT_FIT + 4000; i++)
		set(&server, i, 0);
	rig_close(server.rig);
	rig_open(server.rig);
	start_sizing(&server);
	double evicted = get_range(&server, 0, 2000);
	assert_true(evicted > 1000);
	get_range(&server, 100000, 500);
	assert_stat(&server, "miss_evicted", evicted, 50);
	assert_stat(&server, "miss_never_set", 500, 50);
	sizing_destroy(server.sizing);
}

// Half of the misses are on a hot key, which is not in the sample, and half on evicted keys.
static void check_hot_key(struct rig *rig, const char *name, void (*lose)(struct server *server)) {
	struct server server = start(rig, STORE_BYTES / 4);
	thin_sample(&server, 16);
	for (uint32_t i = 1; i <= 20000; i++)
		set(&server, i, 0);
	double evicted = 0;
	for (uint32_t i = 1; i <= 10000; i++) {
		lose(&server);
		assert_false(get(&server, 0));
		evicted += get_range(&server, i, 1);
	}
	assert_stat(&server, "sampled_gets", 10000 / 16.0, 200);
	assert_stat(&server, name, 10000, 1500);
	assert_stat(&server, "miss_evicted", evicted, 1500);
	sizing_destroy(server.sizing);
}

static void set_and_delete(struct server *server) {
	set(server, 0, 0);
	delete (server, 0);
}

static void set_expired(struct server *server) {
	set(server, 0, -1);
	delete (server, 0); // frees the expired value, so that the reader does not find it
}

static void never_set(UNUSED struct server *server) {
}

static void test_reasons_for_a_hot_key_outside_the_sample(void **state) {
	struct rig *rig = *state;
	rig->settings.stale_s = 0;
	check_hot_key(rig, "miss_deleted", set_and_delete);
	check_hot_key(rig, "miss_expired", set_expired);
	check_hot_key(rig, "miss_never_set", never_set);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		RIG_TEST(test_estimates_for_varied_sizes),
		RIG_TEST(test_estimates_for_deletes_overwrites_ttls_and_a_flush),
		RIG_TEST(test_estimates_for_delayed_reads),
		RIG_TEST(test_estimates_beside_a_pool_that_evicts_nothing),
		RIG_TEST(test_a_larger_store_gets_no_fill_after_its_hit),
		RIG_TEST(test_no_estimate_from_few_reads_or_unseen_writes),
		RIG_TEST(test_the_sample_thins_and_recovers),
		RIG_TEST(test_reasons_are_exact_while_every_key_is_sampled),
		RIG_TEST(test_reasons_from_a_sample),
		RIG_TEST(test_evictions_from_before_a_restart),
		RIG_TEST(test_reasons_for_a_hot_key_outside_the_sample),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
