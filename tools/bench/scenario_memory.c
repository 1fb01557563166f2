// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The scenarios that measure how a server uses its memory: how many items it holds (`density`), how
// soon it follows a change of value size (`shift`), and how soon it frees expired items (`expiry`).

#include "bench/scenario.h"

#include <errno.h>
#include <inttypes.h>

// The share of the cache that `shift` reads again and again: 36 MB of 64.
#define WORKING_SET_SIXTEENTHS 9
#define EXPIRY_POLL_MS 20

// A cache that a scenario fills.
struct cache {
	struct bench *bench;
	uint64_t limit_bytes;
	uint64_t next; // the first key number not yet used, so that no key has two sizes
};

// Learns the cache's size. Refuses a cache that holds items, unless --evict is given.
static int prepare_to_fill(struct cache *cache, struct error *error) {
	struct bench *bench = cache->bench;
	uint64_t items = 0;
	int status = pipeline_read_stat(&bench->pipeline, "curr_items", &items, error);
	if (status < 0)
		return status;
	if (items > 0 && !bench->settings.evict)
		return error_set(error, -ENOTEMPTY,
				 "this scenario would evict the %" PRIu64
				 " items in %s; use an empty server, or give --evict",
				 items, bench->settings.server);
	return pipeline_read_stat(&bench->pipeline, "limit_maxbytes", &cache->limit_bytes, error);
}

// Writes new items, whose keys and values alone are 1.5 times the cache's size. The extra half
// fills even a server that overshoots its limit.
static int fill(struct cache *cache, const struct dataset *dataset, struct error *error) {
	uint64_t first = cache->next;
	for (uint64_t bytes = 0; bytes < cache->limit_bytes + cache->limit_bytes / 2;
	     cache->next++) {
		struct entry entry = dataset_entry(dataset, cache->next);
		bytes += entry.key_bytes + entry.value_bytes;
	}
	return pipeline_run_range(&cache->bench->pipeline, ACTION_WRITE, dataset, first,
				  cache->next, error);
}

static int run_density(struct bench *bench, struct error *error) {
	struct cache cache = {.bench = bench};
	int status = prepare_to_fill(&cache, error);
	if (status == 0)
		status = fill(&cache, &bench->dataset, error);
	if (status == 0)
		status = bench_apply(bench, ACTION_READ, cache.next, error);
	if (status < 0)
		return status;
	report_count(bench->report, "limit_bytes", cache.limit_bytes);
	report_count(bench->report, "items_written", cache.next);
	report_count(bench->report, "items_held", bench->pipeline.counts.hits);
	report_count(bench->report, "key_and_value_bytes_held", bench->pipeline.counts.hit_bytes);
	bench_report_faults(bench);
	return 0;
}

// Fills the cache with `before`, then reads a working set of `after` and reports each pass's hits.
static int shift(struct cache *cache, const struct dataset *before, const struct dataset *after,
		 const char *name, struct error *error) {
	const struct bench_settings *settings = &cache->bench->settings;
	struct pipeline *pipeline = &cache->bench->pipeline;
	json_t *ratios = json_array();
	json_object_set_new(cache->bench->report, name, ratios);
	int status = fill(cache, before, error);
	uint64_t first = cache->next;
	uint64_t count = cache->limit_bytes / 16 * WORKING_SET_SIXTEENTHS /
			 (after->key_bytes + after->value_bytes);
	cache->next += count;
	for (uint64_t pass = 0; pass < settings->passes && status == 0; pass++) {
		bench_sleep_ms(pass > 0 ? settings->pause_ms : 0);
		uint64_t hits = pipeline->counts.hits;
		status = pipeline_run_range(pipeline, ACTION_LOOK_ASIDE, after, first, cache->next,
					    error);
		report_ratio(ratios, NULL, pipeline->counts.hits - hits, count);
	}
	return status;
}

static int run_shift(struct bench *bench, struct error *error) {
	struct cache cache = {.bench = bench};
	struct dataset small = bench->dataset, large = bench->dataset;
	large.value_bytes = (uint32_t)bench->settings.large_bytes;
	int status = prepare_to_fill(&cache, error);
	if (status == 0)
		status = shift(&cache, &small, &large, "hit_ratios_to_large", error);
	if (status == 0)
		status = shift(&cache, &large, &small, "hit_ratios_back_to_small", error);
	bench_report_faults(bench);
	return status;
}

// Reading an expired item would free it, so only the server's own count can show that it is gone.
static int count_ours(struct bench *bench, uint64_t others, uint64_t *count, struct error *error) {
	uint64_t items = 0;
	int status = pipeline_read_stat(&bench->pipeline, "curr_items", &items, error);
	*count = items - MIN(items, others);
	return status;
}

// `others` is how many items the server held before ours were written.
static int watch_expiry(struct bench *bench, uint64_t others, struct error *error) {
	uint64_t deadline_ms = clock_steady_ms() + bench->settings.ttl_s * 1000;
	uint64_t left;
	int status = count_ours(bench, others, &left, error);
	report_count(bench->report, "items_held", left);
	double late_s = -(double)bench->settings.ttl_s;
	while (status == 0 && left > 0 && late_s <= bench->settings.seconds) {
		bench_sleep_ms(EXPIRY_POLL_MS);
		status = count_ours(bench, others, &left, error);
		late_s = ((double)clock_steady_ms() - (double)deadline_ms) / 1000;
		progress_show(&bench->progress, "%+.1f s: %" PRIu64 " items left", late_s, left);
	}
	report_count(bench->report, "items_left", left);
	json_object_set_new(bench->report, "seconds_from_deadline_to_gone",
			    left == 0 ? json_real(late_s) : json_null());
	return status;
}

static int run_expiry(struct bench *bench, struct error *error) {
	struct pipeline *pipeline = &bench->pipeline;
	uint64_t keys = bench->settings.keys, others = 0;
	pipeline->ttl_s = bench->settings.ttl_s;
	// What another scenario left under these keys must not count among the other items.
	int status = bench_apply(bench, ACTION_DELETE, keys, error);
	if (status == 0)
		status = pipeline_read_stat(pipeline, "curr_items", &others, error);
	if (status == 0)
		status = bench_apply(bench, ACTION_WRITE, keys, error);
	report_count(bench->report, "items_written", keys);
	if (status == 0)
		status = watch_expiry(bench, others, error);
	bench_report_faults(bench);
	return status;
}

// clang-format off
const struct scenario scenario_density = {
	{"memlane bench density", NULL,
	 "Write more than the cache can hold, and count the items that can be read back.",
	 ROWS(COMMON_ROWS,
	      SIZES_ROWS("32", "fixed"),
	      EVICT_ROW)},
	.run = run_density,
	.connects = true,
};

const struct scenario scenario_shift = {
	{"memlane bench shift", NULL,
	 "Fill the cache with small values, then read, look-aside, a working set of large ones\n"
	 "that is 9/16 of its size; then the same the other way. Reports each pass's hit ratio.",
	 ROWS(COMMON_ROWS,
	      LENGTH_ROWS("300"),
	      {"large-bytes", 0, OPTION_BYTES, SETTING(large_bytes), "BYTES", "90k", 1,
	       VALUE_LIMIT_BYTES, "the length of the values that it shifts to"},
	      {"passes", 0, OPTION_NUMBER, SETTING(passes), "COUNT", "5", 1, 1000,
	       "how often each working set is read"},
	      {"pause-ms", 0, OPTION_NUMBER, SETTING(pause_ms), "MILLISECONDS", "1000", 0, 3600000,
	       "the wait between passes"},
	      EVICT_ROW)},
	.run = run_shift,
	.connects = true,
};

const struct scenario scenario_expiry = {
	{"memlane bench expiry", NULL,
	 "Write items that expire, read none, and watch curr_items until they are gone. Nobody\n"
	 "else may write to the server meanwhile.",
	 ROWS(COMMON_ROWS,
	      KEYS_ROW("300000", UINT32_MAX),
	      LENGTH_ROWS("32"),
	      {"ttl", 0, OPTION_NUMBER, SETTING(ttl_s), "SECONDS", "5", 1, 86400,
	       "how long items live"},
	      SECONDS_ROW("10", "how long to wait after the last deadline"))},
	.run = run_expiry,
	.connects = true,
};
// clang-format on
