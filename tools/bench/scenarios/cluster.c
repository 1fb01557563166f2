// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Gets through libmemlane, as an application's event loop makes them.

#include "bench/scenario.h"
#include "common/base/random.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define WINDOW_LIMIT 4096
#define PRELOAD_KEYS 1000
#define PRELOAD_BYTES (4 * MEBIBYTE)
#define TURN_MS 100

// clang-format off
static const struct option_row rows[] = {
	CLUSTER_OPTION_ROWS(SETTING(cluster)),
	PREFIX_ROW,
	JSON_ROW,
	{"transport", 't', OPTION_CHOICE, SETTING(transport), "udp|tcp", "udp",
	 .help = "how gets travel, where the file allows UDP"},
	SECONDS_ROW("2", "how long to send"),
	KEYS_ROW("100000", UINT32_MAX),
	LENGTH_ROWS("32"),
	SIZES_ROW("fixed"),
	{"multiget", 'm', OPTION_NUMBER, SETTING(multiget), "KEYS", "1", 1, 1024,
	 "keys in each batch"},
	{"window", 'w', OPTION_NUMBER, SETTING(window), "BATCHES", "64", 1, WINDOW_LIMIT,
	 "how many batches are kept running"},
};
// clang-format on

struct run {
	struct bench *bench;
	struct cluster_session session;
	uint64_t random, end_ns;
	size_t running;
	uint64_t batches, keys, hits, misses, lost, failed, wrong;
	struct error failure; // the first
	struct histogram latency_ns;
	struct caller {
		struct run *run;
		struct memlane_batch *batch;
		uint64_t started_ns;
	} callers[WINDOW_LIMIT];
};

static struct span make_key(const struct dataset *dataset, uint64_t number,
			    char storage[KEY_LIMIT_BYTES]) {
	struct buffer key = buffer_fixed(storage, KEY_LIMIT_BYTES);
	key_append(&key, dataset->prefix, dataset_entry(dataset, number));
	return buffer_span(&key);
}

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
		struct span key = make_key(dataset, number, storage);
		buffer_truncate(&value, 0);
		value_append(&value, key, dataset_entry(dataset, number).value_bytes);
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

static void call(struct caller *caller, uint64_t now_ns) {
	struct run *run = caller->run;
	const struct bench_settings *settings = &run->bench->settings;
	uint32_t options = settings->transport == TRANSPORT_TCP ? MEMLANE_OVER_TCP : 0;
	memlane_batch_clear(caller->batch);
	for (size_t i = 0; i < settings->multiget; i++) {
		char storage[KEY_LIMIT_BYTES];
		struct span key = make_key(&run->bench->dataset,
					   random_below(&run->random, settings->keys), storage);
		memlane_batch_add(caller->batch,
				  MEMLANE_REQUEST(.options = options, .key = key.data,
						  .key_length = key.length));
	}
	caller->started_ns = now_ns;
	memlane_batch_start(caller->batch);
}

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

static void call_done(void *context, struct memlane_batch *batch) {
	struct caller *caller = context;
	struct run *run = caller->run;
	uint64_t now_ns = clock_steady_ns();
	run->batches++;
	histogram_add(&run->latency_ns, now_ns - caller->started_ns, 1);
	for (size_t i = 0; i < memlane_batch_count(batch); i++)
		count_result(run, memlane_batch_result(batch, i));
	if (now_ns < run->end_ns)
		call(caller, now_ns);
	else
		run->running--;
}

static void conclude(const struct run *run, double seconds) {
	struct bench *bench = run->bench;
	double answered = (double)(run->hits + run->misses);
	report_count(bench->report, "batches_per_second",
		     (uint64_t)((double)run->batches / seconds));
	report_count(bench->report, "keys_per_second", (uint64_t)(answered / seconds));
	json_object_set_new(bench->report, "hit_ratio", report_ratio((double)run->hits, answered));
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
		error_describe(&bench->fault, "%" PRIu64 " wrong values", run->wrong);
	else if (answered == 0)
		error_describe(&bench->fault, "no get was answered: %s",
			       run->failed > 0 ? run->failure.text : "every datagram was lost");
}

static int measure(struct run *run, struct error *error) {
	const struct bench_settings *settings = &run->bench->settings;
	for (struct caller *caller = run->callers; caller < run->callers + settings->window;
	     caller++) {
		caller->run = run;
		caller->batch = memlane_batch_new(
			run->session.client,
			MEMLANE_BATCH_OPTIONS(.done = call_done, .context = caller));
		if (caller->batch == NULL)
			return error_set(error, -ENOMEM, "no memory for the load; lower --window");
	}
	int status = preload(run, run->callers[0].batch, error);
	if (status < 0)
		return status;
	uint64_t start_ns = clock_steady_ns();
	run->end_ns = start_ns + (uint64_t)(settings->seconds * 1e9);
	for (; run->running < settings->window; run->running++)
		call(&run->callers[run->running], start_ns);
	while (run->running > 0)
		memlane_client_process(run->session.client, TURN_MS);
	conclude(run, (double)(clock_steady_ns() - start_ns) / 1e9);
	return 0;
}

static int run_cluster(struct bench *bench, struct error *error) {
	struct run *run = calloc(1, sizeof(*run));
	if (run == NULL)
		return error_set(error, -ENOMEM, "no memory for the load");
	run->bench = bench;
	int status = cluster_session_open(&run->session, &bench->settings.cluster, error);
	if (status == 0)
		status = measure(run, error);
	for (size_t i = 0; i < WINDOW_LIMIT; i++)
		memlane_batch_free(run->callers[i].batch);
	cluster_session_close(&run->session);
	free(run);
	return status;
}

const struct scenario scenario_cluster = {
	{"memlane bench cluster", NULL,
	 "Store keys in a cluster through libmemlane, read them at random, and check every value.",
	 rows, ARRAY_LENGTH(rows)},
	run_cluster,
};
