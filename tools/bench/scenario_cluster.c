// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The `cluster` scenario: gets through libmemlane, as an application's event loop makes them. One
// thread keeps --window batches running, and starts each again from its completion callback.

#include "bench/scenario.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define WINDOW_LIMIT 4096
// The keys are stored in batches of at most this size.
#define PRELOAD_KEYS 1000
#define PRELOAD_BYTES (4 * MEBIBYTE)
#define POLL_MS 100

struct run {
	struct bench *bench;
	struct cluster_session session;
	uint64_t random, end_ns;
	size_t running; // batches
	uint64_t batches, keys, hits, misses, lost, failed, wrong;
	struct error failure; // the first
	struct histogram latency_ns;
	struct caller {
		struct run *run;
		struct memlane_batch *batch;
		uint64_t started_ns;
	} callers[WINDOW_LIMIT];
};

static int store_batch(struct memlane_batch *batch, struct error *error) {
	memlane_batch_run(batch);
	for (size_t i = 0; i < memlane_batch_count(batch); i++) {
		const struct memlane_result *result = memlane_batch_result(batch, i);
		if (result->status != MEMLANE_OK)
			return error_set(error, -EREMOTEIO, "cannot store the keys: %s",
					 result->message);
	}
	memlane_batch_clear(batch);
	return 0;
}

static int preload(struct run *run, struct memlane_batch *batch, struct error *error) {
	const struct dataset *dataset = &run->bench->dataset;
	struct buffer value = buffer_growing(SIZE_MAX);
	int status = 0;
	for (uint64_t number = 0, bytes = 0; number < run->bench->settings.keys && status == 0;
	     number++) {
		char storage[KEY_LIMIT_BYTES];
		struct entry entry = dataset_entry(dataset, number);
		struct span key = key_write(storage, dataset->prefix, entry);
		buffer_truncate(&value, 0);
		value_append(&value, key, entry.value_bytes);
		bytes += value.length;
		enum memlane_status added = memlane_batch_add(
			batch, MEMLANE_REQUEST(.verb = MEMLANE_SET, .key = key.data,
					       .key_length = key.length, .value = value.data,
					       .value_length = value.length));
		if (added != MEMLANE_OK) {
			status = error_set(error, -EINVAL, "cannot store a key: %s; check --prefix",
					   memlane_status_name(added));
		} else if (memlane_batch_count(batch) == PRELOAD_KEYS || bytes >= PRELOAD_BYTES) {
			status = store_batch(batch, error);
			bytes = 0;
		}
	}
	buffer_free(&value);
	return status < 0 ? status : store_batch(batch, error);
}

static void start_batch(struct caller *caller, uint64_t now_ns) {
	struct run *run = caller->run;
	const struct bench_settings *settings = &run->bench->settings;
	const struct dataset *dataset = &run->bench->dataset;
	uint32_t options = settings->transport == TRANSPORT_TCP ? MEMLANE_OVER_TCP : 0;
	memlane_batch_clear(caller->batch);
	for (size_t i = 0; i < settings->multiget; i++) {
		char storage[KEY_LIMIT_BYTES];
		uint64_t number = random_below(&run->random, settings->keys);
		struct span key =
			key_write(storage, dataset->prefix, dataset_entry(dataset, number));
		memlane_batch_add(caller->batch,
				  MEMLANE_REQUEST(.options = options, .key = key.data,
						  .key_length = key.length));
	}
	caller->started_ns = now_ns;
	memlane_batch_start(caller->batch);
}

// The key's digits give its number, and so the length that its value should have.
static bool is_right(const struct dataset *dataset, const struct memlane_result *result) {
	char digits[KEY_DIGITS + 1] = "";
	memcpy(digits, result->key + dataset->prefix.length, KEY_DIGITS);
	return result->value_length ==
		       dataset_entry(dataset, strtoull(digits, NULL, 16)).value_bytes &&
	       value_matches((struct span){result->value, result->value_length},
			     (struct span){result->key, result->key_length});
}

static void count_result(struct run *run, const struct memlane_result *result) {
	run->keys++;
	if (result->status == MEMLANE_OK)
		++*(is_right(&run->bench->dataset, result) ? &run->hits : &run->wrong);
	else if (result->status == MEMLANE_MISS)
		run->misses++;
	else if (result->status == MEMLANE_LOST)
		run->lost++;
	else if (run->failed++ == 0)
		error_describe(&run->failure, "%s", result->message);
}

static void batch_done(void *context, struct memlane_batch *batch) {
	struct caller *caller = context;
	struct run *run = caller->run;
	uint64_t now_ns = clock_steady_ns();
	run->batches++;
	histogram_add(&run->latency_ns, now_ns - caller->started_ns, 1);
	for (size_t i = 0; i < memlane_batch_count(batch); i++)
		count_result(run, memlane_batch_result(batch, i));
	if (now_ns < run->end_ns)
		start_batch(caller, now_ns);
	else
		run->running--;
}

static void report_run(const struct run *run, double seconds) {
	struct bench *bench = run->bench;
	uint64_t answered = run->hits + run->misses;
	report_rate(bench->report, "batches_per_second", run->batches, seconds);
	report_rate(bench->report, "keys_per_second", answered, seconds);
	report_ratio(bench->report, "hit_ratio", run->hits, answered);
	report_count(bench->report, "keys", run->keys);
	report_count(bench->report, "lost", run->lost);
	report_count(bench->report, "failed", run->failed);
	report_count(bench->report, "wrong", run->wrong);
	static const char *const counters[] = {"udp_requests", "udp_keys", "window_keys",
					       "gutter_reads"};
	for (size_t i = 0; i < ARRAY_LENGTH(counters); i++)
		report_count(bench->report, counters[i],
			     memlane_client_counter(run->session.client, counters[i]));
	report_latencies(bench->report, &run->latency_ns);
	if (run->wrong > 0)
		error_describe(&bench->server_fault, "%" PRIu64 " wrong values", run->wrong);
	else if (answered == 0)
		error_describe(&bench->server_fault, "no get was answered: %s",
			       run->failed > 0 ? run->failure.text : "every datagram was lost");
}

static int measure(struct run *run, struct error *error) {
	const struct bench_settings *settings = &run->bench->settings;
	for (struct caller *caller = run->callers; caller < run->callers + settings->window;
	     caller++) {
		caller->run = run;
		caller->batch = memlane_batch_new(
			run->session.client,
			MEMLANE_BATCH_OPTIONS(.done = batch_done, .context = caller));
		if (caller->batch == NULL)
			return error_set(error, -ENOMEM, "no memory for the load; lower --window");
	}
	int status = preload(run, run->callers[0].batch, error);
	if (status < 0)
		return status;
	uint64_t start_ns = clock_steady_ns();
	run->end_ns = start_ns + (uint64_t)(settings->seconds * 1e9);
	for (; run->running < settings->window; run->running++)
		start_batch(&run->callers[run->running], start_ns);
	while (run->running > 0)
		memlane_client_process(run->session.client, POLL_MS);
	report_run(run, seconds_since(start_ns));
	return 0;
}

static int run_cluster(struct bench *bench, struct error *error) {
	struct run run = {.bench = bench};
	int status = cluster_session_open(&run.session, &bench->settings.cluster, error);
	if (status == 0)
		status = measure(&run, error);
	for (size_t i = 0; i < WINDOW_LIMIT; i++)
		memlane_batch_free(run.callers[i].batch);
	cluster_session_close(&run.session);
	return status;
}

// clang-format off
const struct scenario scenario_cluster = {
	{"memlane bench cluster", NULL,
	 "Store keys in a cluster through libmemlane, read them at random, and check every value.",
	 ROWS(CLUSTER_OPTION_ROWS(SETTING(cluster)),
	      PREFIX_ROW,
	      JSON_ROW,
	      {"transport", 't', OPTION_CHOICE, SETTING(transport), "udp|tcp", "udp",
	       .help = "how gets travel, where the file allows UDP"},
	      SECONDS_ROW("2", "how long to send"),
	      KEYS_ROW("100000", UINT32_MAX),
	      SIZES_ROWS("32", "fixed"),
	      {"multiget", 'm', OPTION_NUMBER, SETTING(multiget), "KEYS", "1", 1, MULTIGET_LIMIT,
	       "keys in each batch"},
	      {"window", 'w', OPTION_NUMBER, SETTING(window), "BATCHES", "64", 1, WINDOW_LIMIT,
	       "how many batches are kept running"})},
	.run = run_cluster,
};
// clang-format on
