// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/herd.h"

#include "bench/scenario.h"
#include "common/base/random.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#define CLIENT_LIMIT 1000

// clang-format off
static const struct option_row rows[] = {
	COMMON_ROWS,
	SECONDS_ROW("3", "how long each half runs"),
	KEYS_ROW("8", HERD_KEY_LIMIT),
	{"clients", 'c', OPTION_NUMBER, SETTING(clients), "COUNT", "64", 1, CLIENT_LIMIT,
	 "connections, each of which pauses a millisecond between reads"},
	{"backing-ms", 0, OPTION_NUMBER, SETTING(backing_ms), "MILLISECONDS", "20", 0, 5000,
	 "how long a read of the backing store takes"},
	{"invalidate-ms", 0, OPTION_NUMBER, SETTING(invalidate_ms), "MILLISECONDS", "25", 1, 60000,
	 "the mean time between writes, each to a random key"},
	{"leases", 0, OPTION_CHOICE, SETTING(leases), LEASE_CHOICES, "meta",
	 .help = "mg and ms, or lease-get and lease-set, which memcached lacks"},
};
// clang-format on

struct half {
	struct herd herd;
	uint64_t invalidations;
	size_t started;
	pthread_t threads[CLIENT_LIMIT];
	struct herd_client clients[CLIENT_LIMIT];
};

static int empty_rows(struct bench *bench, struct herd *herd, struct error *error) {
	int status = 0;
	for (uint64_t i = 0; i < bench->settings.keys && status == 0; i++) {
		struct buffer key = buffer_fixed(herd->rows[i].key, KEY_LIMIT_BYTES);
		key_append(&key, bench->dataset.prefix, dataset_entry(&bench->dataset, i));
		status = herd_invalidate(&herd->rows[i], &bench->pipeline.remote, error);
	}
	return status;
}

static int start_client(struct half *half, struct error *error) {
	struct herd_client *client = &half->clients[half->started];
	*client = (struct herd_client){.herd = &half->herd, .random = half->started + 1};
	int status = remote_open(&client->remote, half->herd.settings->server, REMOTE_TCP, error);
	if (status < 0)
		return status;
	status = pthread_create(&half->threads[half->started], NULL, herd_client_run, client);
	if (status != 0) {
		remote_close(&client->remote);
		return error_set(error, -status, "cannot start a thread: %s; lower --clients",
				 strerror(status));
	}
	half->started++;
	return 0;
}

// Returns the first failure: `status`, or else a client's.
static int stop_clients(struct half *half, int status, struct error *error) {
	half->herd.stopping = true;
	for (size_t i = 0; i < half->started; i++) {
		pthread_join(half->threads[i], NULL);
		remote_close(&half->clients[i].remote);
		if (status == 0 && half->clients[i].status < 0) {
			status = half->clients[i].status;
			*error = half->clients[i].error;
		}
	}
	return status;
}

// Both halves get the same writes, in the same order and with the same pauses.
static int write_steadily(struct bench *bench, struct half *half, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	uint64_t random = 0, elapsed_ms = 0, end_ms = (uint64_t)(settings->seconds * 1000);
	int status = 0;
	for (; elapsed_ms < end_ms && status == 0 && !half->herd.stopping; half->invalidations++) {
		uint64_t pause_ms = 1 + random_below(&random, 2 * settings->invalidate_ms - 1);
		bench_sleep_ms(pause_ms);
		elapsed_ms += pause_ms;
		status = herd_invalidate(&half->herd.rows[random_below(&random, settings->keys)],
					 &bench->pipeline.remote, error);
		progress_show(&bench->progress, "%" PRIu64 " backing reads",
			      (uint64_t)half->herd.tally.backing_reads);
	}
	return status;
}

static int run_half(struct bench *bench, struct half *half, enum herd_protocol protocol,
		    struct error *error) {
	half->herd.settings = &bench->settings;
	half->herd.protocol = protocol;
	int status = empty_rows(bench, &half->herd, error);
	while (status == 0 && half->started < bench->settings.clients)
		status = start_client(half, error);
	if (status == 0)
		status = write_steadily(bench, half, error);
	return stop_clients(half, status, error);
}

static void report_pair(json_t *report, const char *name, uint64_t without, uint64_t with) {
	json_object_set_new(report, name, json_pack("[II]", (json_int_t)without, (json_int_t)with));
}

static void report_halves(struct bench *bench, const struct half halves[2]) {
	const struct herd_tally *plain = &halves[0].herd.tally, *leased = &halves[1].herd.tally;
	json_t *report = bench->report;
	json_object_set_new(report, "leases", json_pack("[ss]", "without", "with"));
	report_pair(report, "invalidations", halves[0].invalidations, halves[1].invalidations);
	report_pair(report, "reads", plain->reads, leased->reads);
	report_pair(report, "waits", plain->waits, leased->waits);
	report_pair(report, "backing_reads", plain->backing_reads, leased->backing_reads);
	report_pair(report, "stale_sets", plain->stale_sets, leased->stale_sets);
	report_pair(report, "stale_reads", plain->stale_reads, leased->stale_reads);
	report_pair(report, "wrong", plain->wrong, leased->wrong);
	json_object_set_new(
		report, "times_fewer_backing_reads",
		report_ratio((double)plain->backing_reads, (double)leased->backing_reads));
	if (plain->wrong + leased->wrong > 0)
		error_describe(&bench->fault, "%s returned wrong values", bench->settings.server);
	else if (leased->stale_sets + leased->stale_reads > 0)
		error_describe(&bench->fault, "%s let stale values past its leases",
			       bench->settings.server);
}

static int run(struct bench *bench, struct error *error) {
	struct half *halves = calloc(2, sizeof(*halves));
	if (halves == NULL)
		return error_set(error, -ENOMEM, "no memory for the clients");
	int status = bench_connect(bench, error);
	// Leases go first, so that a server which lacks them says so at once.
	if (status == 0)
		status = run_half(bench, &halves[1], (enum herd_protocol)bench->settings.leases,
				  error);
	if (status == -EREMOTEIO && bench->settings.leases == HERD_MCROUTER)
		status = error_set(error, status, "%s refuses lease-get; give --leases meta",
				   bench->settings.server);
	if (status == 0)
		status = run_half(bench, &halves[0], HERD_NO_LEASES, error);
	if (status == 0)
		report_halves(bench, halves);
	free(halves);
	return status;
}

const struct scenario scenario_herd = {
	{"memlane bench herd", NULL,
	 "Read hot keys look-aside from a slow, simulated backing store while a writer\n"
	 "invalidates them, once with leases and once without.",
	 rows, ARRAY_LENGTH(rows)},
	run,
};
