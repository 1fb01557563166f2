// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The `herd` scenario: a thundering herd, without leases and with them.
//
// Client threads read hot keys look-aside from a slow, simulated database, whose rows each hold a
// version number. The main thread writes rows and deletes their keys. There is no lock. Shared
// fields are atomic and sequentially consistent, so all threads agree on the order of versions.

#include "bench/scenario.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define HERD_KEY_LIMIT 1024
#define CLIENT_LIMIT 1000
// Between a client's reads, and before it asks again when told to wait.
#define PAUSE_MS 1
#define TEXT_BYTES 1024
// A value is its key, a space and its version.
#define VALUE_FORMAT "%s %" PRIu64

#define LEASE_CHOICES "meta|mcrouter|router"
// With --leases router, the keys of the half with leases have this after --prefix.
#define LEASED_KEYS "leased:"
enum herd_protocol {
	HERD_META,
	HERD_MCROUTER,
	HERD_ROUTER, // plain gets and sets, for which memlane-router takes the leases
	HERD_NO_LEASES
};

// How each protocol reads a key, and the replies that it expects.
static const struct protocol {
	const char *verb, *flags;
	enum reply_type hit, miss;
	const char *stored;
} protocols[] = {
	[HERD_META] = {"mg", " v c N10", REPLY_META_VALUE, REPLY_META_VALUE, "HD"},
	[HERD_MCROUTER] = {"lease-get", "", REPLY_VALUE, REPLY_LVALUE, "STORED"},
	[HERD_ROUTER] = {"get", "", REPLY_VALUE, REPLY_END, "STORED"},
	[HERD_NO_LEASES] = {"get", "", REPLY_VALUE, REPLY_END, "STORED"},
};

// Only the main thread writes a row.
struct row {
	char key[KEY_LIMIT_BYTES + 1];
	_Atomic uint64_t version;
	_Atomic uint64_t invalidated; // the last version whose delete the cache has acknowledged
};

// Every client adds to these.
struct herd_counts {
	_Atomic uint64_t reads, backing_reads, waits, stale_sets, stale_reads, wrong;
};

struct client {
	struct bench_thread thread;
	struct herd *herd;
	struct remote remote;
	uint64_t random;
};

// One half of the scenario, with leases or without.
struct herd {
	const struct bench_settings *settings;
	enum herd_protocol protocol;
	_Atomic bool stopping; // set by the main thread, or by a client that fails
	struct herd_counts counts;
	uint64_t invalidations;
	size_t client_count;
	struct row rows[HERD_KEY_LIMIT];
	struct client clients[CLIENT_LIMIT];
};

static int get(struct client *client, const char *key, struct parsed_reply *reply) {
	const struct protocol *protocol = &protocols[client->herd->protocol];
	struct error *error = &client->thread.error;
	char storage[TEXT_BYTES];
	struct buffer request = buffer_fixed(storage, sizeof(storage));
	buffer_append_format(&request, "%s %s%s\r\n", protocol->verb, key, protocol->flags);
	int status = remote_flush(&client->remote, &request, error);
	if (status == 0)
		status = remote_read_reply(&client->remote, reply, error);
	if (status != 0)
		return status;
	bool has_key = reply->type == REPLY_VALUE || reply->type == REPLY_LVALUE;
	if ((reply->type != protocol->hit && reply->type != protocol->miss) ||
	    (has_key && !span_equal(reply->key, span_of(key))))
		return remote_refuse_line(&client->remote, reply->line, error);
	return 0;
}

static void append_fill(struct buffer *request, enum herd_protocol protocol, const char *key,
			uint64_t token, uint64_t version) {
	char value[TEXT_BYTES];
	int length = snprintf(value, sizeof(value), VALUE_FORMAT, key, version);
	if (protocol == HERD_META)
		buffer_append_format(request, "ms %s %d C%" PRIu64, key, length, token);
	else if (protocol == HERD_MCROUTER)
		buffer_append_format(request, "lease-set %s %" PRIu64 " 0 0 %d", key, token,
				     length);
	else
		buffer_append_format(request, "set %s 0 0 %d", key, length);
	buffer_append_format(request, "\r\n%s\r\n", value);
}

// memlane-router answers STORED also to a set that it drops, so only a read can tell. Because of
// its flag u, the router passes this one on as it is, and takes no lease for it. Returns 1 if the
// key holds the value of that version, and else 0.
static int holds_version(struct client *client, const char *key, uint64_t version) {
	struct error *error = &client->thread.error;
	char text[TEXT_BYTES];
	snprintf(text, sizeof(text), "mg %s v u\r\n", key);
	struct parsed_reply reply;
	int status = remote_send(&client->remote, span_of(text), error);
	if (status == 0)
		status = remote_read_reply(&client->remote, &reply, error);
	if (status != 0)
		return status;
	if (reply.type != REPLY_META_VALUE && reply.type != REPLY_META_MISS)
		return remote_refuse_line(&client->remote, reply.line, error);
	snprintf(text, sizeof(text), VALUE_FORMAT, key, version);
	return reply.type == REPLY_META_VALUE && span_equal(reply.data, span_of(text));
}

// Reads the row from the database and stores it in the cache. The set is stale if the cache takes
// it after having acknowledged the delete for a newer version.
static int fill(struct client *client, const struct row *row, uint64_t token) {
	struct herd *herd = client->herd;
	uint64_t version = row->version;
	herd->counts.backing_reads++;
	bench_sleep_ms(herd->settings->backing_ms);
	char storage[TEXT_BYTES];
	struct buffer request = buffer_fixed(storage, sizeof(storage));
	append_fill(&request, herd->protocol, row->key, token, version);
	bool outdated = version < row->invalidated;
	struct span line;
	int status = remote_flush(&client->remote, &request, &client->thread.error);
	if (status == 0)
		status = remote_read_line(&client->remote, &line, &client->thread.error);
	if (status != 0 || !outdated ||
	    !span_equal(line, span_of(protocols[herd->protocol].stored)))
		return status;
	int is_stored =
		herd->protocol == HERD_ROUTER ? holds_version(client, row->key, version) : 1;
	herd->counts.stale_sets += is_stored > 0;
	return MIN(is_stored, 0);
}

// `invalidated` is from before the get was sent, so an older version was deleted by then.
static void check_hit(struct herd_counts *counts, const struct row *row, struct span value,
		      uint64_t invalidated) {
	uint64_t version;
	if (!span_equal(span_take_word(&value), span_of(row->key)) ||
	    !span_to_unsigned(span_take_word(&value), &version) || version > row->version)
		counts->wrong++;
	else if (version < invalidated)
		counts->stale_reads++;
}

static int read_row(struct client *client, const struct row *row) {
	struct herd *herd = client->herd;
	for (; !herd->stopping; bench_sleep_ms(PAUSE_MS)) {
		uint64_t invalidated = row->invalidated;
		struct parsed_reply reply;
		int status = get(client, row->key, &reply);
		if (status != 0)
			return status;
		if (reply.lease_is_taken) {
			herd->counts.waits++;
			continue;
		}
		herd->counts.reads++;
		if (reply.won_lease || reply.type != protocols[herd->protocol].hit)
			return fill(client, row, reply.cas);
		check_hit(&herd->counts, row, reply.data, invalidated);
		break;
	}
	return 0;
}

static void *run_client(void *argument) {
	struct client *client = argument;
	struct herd *herd = client->herd;
	for (; !herd->stopping; bench_sleep_ms(PAUSE_MS)) {
		uint64_t row = random_below(&client->random, herd->settings->keys);
		client->thread.status = read_row(client, &herd->rows[row]);
		if (client->thread.status < 0)
			herd->stopping = true;
	}
	return NULL;
}

// Commits a new version of a row, and then deletes its key.
static int invalidate(struct row *row, struct remote *remote, struct error *error) {
	uint64_t version = ++row->version;
	int status = remote_delete(remote, row->key, error);
	row->invalidated = version;
	return MIN(status, 0);
}

// Names each row's key, and deletes whatever an earlier run left under it.
static int init_rows(struct bench *bench, struct herd *herd, struct error *error) {
	char prefix[TEXT_BYTES];
	snprintf(prefix, sizeof(prefix), "%s%s", bench->settings.prefix,
		 herd->protocol == HERD_ROUTER ? LEASED_KEYS : "");
	int status = 0;
	for (uint64_t i = 0; i < bench->settings.keys && status == 0; i++) {
		key_write(herd->rows[i].key, span_of(prefix), dataset_entry(&bench->dataset, i));
		status = invalidate(&herd->rows[i], &bench->pipeline.remote, error);
	}
	return status;
}

static int start_client(struct herd *herd, struct error *error) {
	struct client *client = &herd->clients[herd->client_count];
	*client = (struct client){.herd = herd, .random = herd->client_count + 1};
	int status = remote_open(&client->remote, herd->settings->server, REMOTE_TCP, error);
	if (status < 0)
		return status;
	status = pthread_create(&client->thread.id, NULL, run_client, client);
	if (status != 0) {
		remote_close(&client->remote);
		return error_set(error, -status, "cannot start a thread: %s; lower --clients",
				 strerror(status));
	}
	herd->client_count++;
	return 0;
}

// Both halves get the same writes, in the same order and with the same pauses.
static int write_rows(struct bench *bench, struct herd *herd, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	uint64_t random = 0, elapsed_ms = 0, end_ms = (uint64_t)(settings->seconds * 1000);
	int status = 0;
	for (; elapsed_ms < end_ms && status == 0 && !herd->stopping; herd->invalidations++) {
		uint64_t pause_ms = 1 + random_below(&random, 2 * settings->invalidate_ms - 1);
		bench_sleep_ms(pause_ms);
		elapsed_ms += pause_ms;
		status = invalidate(&herd->rows[random_below(&random, settings->keys)],
				    &bench->pipeline.remote, error);
		progress_show(&bench->progress, "%" PRIu64 " backing reads",
			      (uint64_t)herd->counts.backing_reads);
	}
	return status;
}

static int run_half(struct bench *bench, struct herd *herd, enum herd_protocol protocol,
		    struct error *error) {
	herd->settings = &bench->settings;
	herd->protocol = protocol;
	int status = init_rows(bench, herd, error);
	while (status == 0 && herd->client_count < bench->settings.clients)
		status = start_client(herd, error);
	if (status == 0)
		status = write_rows(bench, herd, error);
	herd->stopping = true;
	for (size_t i = 0; i < herd->client_count; i++) {
		status = bench_join(&herd->clients[i].thread, status, error);
		remote_close(&herd->clients[i].remote);
	}
	return status;
}

static void report_pair(json_t *report, const char *name, uint64_t without, uint64_t with) {
	json_object_set_new(report, name, json_pack("[II]", (json_int_t)without, (json_int_t)with));
}

static void report_halves(struct bench *bench, const struct herd halves[2]) {
	const struct herd_counts *plain = &halves[0].counts, *leased = &halves[1].counts;
	json_t *report = bench->report;
	json_object_set_new(report, "leases", json_pack("[ss]", "without", "with"));
	report_pair(report, "invalidations", halves[0].invalidations, halves[1].invalidations);
	report_pair(report, "reads", plain->reads, leased->reads);
	report_pair(report, "waits", plain->waits, leased->waits);
	report_pair(report, "backing_reads", plain->backing_reads, leased->backing_reads);
	report_pair(report, "stale_sets", plain->stale_sets, leased->stale_sets);
	report_pair(report, "stale_reads", plain->stale_reads, leased->stale_reads);
	report_pair(report, "wrong", plain->wrong, leased->wrong);
	report_ratio(report, "times_fewer_backing_reads", plain->backing_reads,
		     leased->backing_reads);
	if (plain->wrong + leased->wrong > 0)
		error_describe(&bench->server_fault, "%s returned wrong values",
			       bench->settings.server);
	else if (leased->stale_sets + leased->stale_reads > 0 && halves[1].protocol == HERD_ROUTER)
		error_describe(&bench->server_fault,
			       "%s stored stale values; is it a memlane-router with --lease-prefix "
			       "%s" LEASED_KEYS "?",
			       bench->settings.server, bench->settings.prefix);
	else if (leased->stale_sets + leased->stale_reads > 0)
		error_describe(&bench->server_fault, "%s let stale values past its leases",
			       bench->settings.server);
}

static int run_herd(struct bench *bench, struct error *error) {
	struct herd *halves = calloc(2, sizeof(*halves));
	if (halves == NULL)
		return error_set(error, -ENOMEM, "no memory for the clients");
	// Leases go first, so that a server which lacks them says so at once.
	int status = run_half(bench, &halves[1], (enum herd_protocol)bench->settings.leases, error);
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

// clang-format off
const struct scenario scenario_herd = {
	{"memlane bench herd", NULL,
	 "Read hot keys look-aside from a slow, simulated backing store while a writer\n"
	 "invalidates them, once with leases and once without.",
	 ROWS(COMMON_ROWS,
	      SECONDS_ROW("3", "how long each half runs"),
	      KEYS_ROW("8", HERD_KEY_LIMIT),
	      {"clients", 'c', OPTION_NUMBER, SETTING(clients), "COUNT", "64", 1, CLIENT_LIMIT,
	       "connections, each of which pauses a millisecond between reads"},
	      {"backing-ms", 0, OPTION_NUMBER, SETTING(backing_ms), "MILLISECONDS", "20", 0, 5000,
	       "how long a read of the backing store takes"},
	      {"invalidate-ms", 0, OPTION_NUMBER, SETTING(invalidate_ms), "MILLISECONDS", "25", 1, 60000,
	       "the mean time between writes, each to a random key"},
	      {"leases", 0, OPTION_CHOICE, SETTING(leases), LEASE_CHOICES, "meta",
	       .help = "mg and ms; lease-get and lease-set, which memcached lacks; or get and set, to "
		       "a memlane-router with --lease-prefix mlbench:" LEASED_KEYS})},
	.run = run_herd,
	.connects = true,
};
// clang-format on
