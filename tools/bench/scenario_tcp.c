// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The scenarios that measure a server's TCP side: sets a second, leases a second, and how soon many
// clients that connect at once, as after a failover, are served.

#include "bench/load/sockets.h"
#include "bench/load_threads.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define LEASE_BATCH_KEYS 512
#define RECONNECT_CLIENT_LIMIT 60000
#define EVENT_BATCH 256
#define TEXT_BYTES 1024

struct set_schedule {
	uint64_t start_ns;
	double sets_per_second; // for each thread
};

static uint64_t count_sets_due(const void *context) {
	const struct set_schedule *schedule = context;
	return (uint64_t)(seconds_since(schedule->start_ns) * schedule->sets_per_second);
}

// Adds the threads' counts to those of the bench's own pipeline, which bench_report_faults() reads.
static int stop_set_threads(struct bench *bench, struct set_thread *threads, size_t count,
			    struct error *error) {
	int status = 0;
	for (struct set_thread *sets = threads; sets < threads + count; sets++) {
		if (set_thread_stop(sets, error) < 0)
			status = sets->thread.status;
		bench->pipeline.counts.writes += sets->pipeline.counts.writes;
		bench->pipeline.counts.refused += sets->pipeline.counts.refused;
		if (sets->pipeline.counts.refused > 0)
			bench->pipeline.refusal = sets->pipeline.refusal;
	}
	return status;
}

static int run_set(struct bench *bench, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	struct set_thread *threads = calloc(settings->clients, sizeof(*threads));
	if (threads == NULL)
		return error_set(error, -ENOMEM, "no memory for the writers; lower --clients");
	uint64_t start_ns = clock_steady_ns(), seeds = settings->seed;
	struct set_schedule schedule = {start_ns,
					(double)settings->rate / (double)settings->clients};
	size_t started = 0;
	int status = 0;
	while (started < settings->clients && status == 0) {
		threads[started] = (struct set_thread){
			bench, popularity_of(settings->keys, 0), .random = random_next(&seeds),
			.count_due = settings->rate > 0 ? count_sets_due : NULL,
			.context = &schedule};
		status = set_thread_start(&threads[started], error);
		started += status == 0;
	}
	while (status == 0 && seconds_since(start_ns) < settings->seconds) {
		progress_show(&bench->progress, "%.0f s of sets", seconds_since(start_ns));
		bench_sleep_ms(10);
	}
	int stop_status = stop_set_threads(bench, threads, started, error);
	uint64_t stored = bench->pipeline.counts.writes - bench->pipeline.counts.refused;
	report_rate(bench->report, "sets_per_second", stored, seconds_since(start_ns));
	report_count(bench->report, "stored", stored);
	free(threads);
	if (status == 0 && stop_status == 0)
		bench_report_faults(bench);
	return status < 0 ? status : stop_status;
}

static int ask_for_leases(struct bench *bench, uint64_t *next, struct error *error) {
	struct pipeline *pipeline = &bench->pipeline;
	for (int i = 0; i < LEASE_BATCH_KEYS; i++) {
		buffer_append(&pipeline->request, SPAN("mg "));
		key_append(&pipeline->request, bench->dataset.prefix,
			   (struct entry){.number = (*next)++});
		buffer_append(&pipeline->request, SPAN(" N2\r\n"));
	}
	return remote_flush(&pipeline->remote, &pipeline->request, error);
}

// Compares each line with the expected text, since parsing it would slow the measurement.
static int count_grants(struct remote *remote, uint64_t *granted, struct error *error) {
	for (int i = 0; i < LEASE_BATCH_KEYS; i++) {
		struct span line;
		int status = remote_read_line(remote, &line, error);
		if (status < 0)
			return status;
		if (span_equal(line, SPAN("HD W")))
			++*granted;
		else if (!span_starts_with(line, SPAN("HD")) && !span_equal(line, SPAN("EN")))
			return remote_refuse_line(remote, line, error);
	}
	return 0;
}

// Keys are numbered from the clock, so no run asks for a key that an earlier run holds a lease on.
// One batch is always on its way while the replies to the last are read, so the server never idles.
static int run_lease(struct bench *bench, struct error *error) {
	uint64_t start_ns = clock_steady_ns(), next = start_ns, granted = 0;
	int status = ask_for_leases(bench, &next, error);
	for (double seconds = 0; status == 0 && seconds < bench->settings.seconds;) {
		status = ask_for_leases(bench, &next, error);
		if (status == 0)
			status = count_grants(&bench->pipeline.remote, &granted, error);
		seconds = seconds_since(start_ns);
		progress_show(&bench->progress, "%.0f s of leases", seconds);
	}
	if (status == 0)
		status = count_grants(&bench->pipeline.remote, &granted, error);
	report_rate(bench->report, "grants_per_second", granted, seconds_since(start_ns));
	report_count(bench->report, "asked", next - start_ns);
	report_count(bench->report, "granted", granted);
	return status;
}

// Each client connects, sends one get for key number 0, and reads the reply.
struct reconnect {
	struct bench *bench;
	union socket_address address;
	struct buffer get;
	int poller;
	uint64_t start_ns, opened, served, failed;
	struct histogram latency_ns;
	int sockets[RECONNECT_CLIENT_LIMIT];
};

static int connect_next(struct reconnect *run, struct error *error) {
	int descriptor = socket(run->address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
	if (descriptor < 0)
		return error_set(error, -errno,
				 "cannot open connection %" PRIu64 ": %s; raise ulimit -n",
				 run->opened + 1, strerror(errno));
	run->sockets[run->opened++] = descriptor;
	// Closing sends a reset, so that TIME_WAIT does not use up the ports for the next run.
	setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
		   sizeof(struct linger));
	struct epoll_event event = {EPOLLOUT | EPOLLONESHOT, {.fd = descriptor}};
	if ((connect(descriptor, &run->address.any, socket_address_bytes(&run->address)) < 0 &&
	     errno != EINPROGRESS) ||
	    epoll_ctl(run->poller, EPOLL_CTL_ADD, descriptor, &event) < 0)
		run->failed++;
	return 0;
}

static void send_get(struct reconnect *run, int descriptor) {
	struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.fd = descriptor}};
	if (send(descriptor, run->get.data, run->get.length, MSG_NOSIGNAL) < 0 ||
	    epoll_ctl(run->poller, EPOLL_CTL_MOD, descriptor, &event) < 0)
		run->failed++;
}

static void read_reply(struct reconnect *run, int descriptor) {
	char reply[TEXT_BYTES];
	ssize_t length = recv(descriptor, reply, sizeof(reply), 0);
	struct span text = {reply, (size_t)MAX(length, 0)}, refusal;
	struct query query = {&(uint32_t){0}, .count = 1};
	enum verdict verdict = query_check(&run->bench->dataset, &(struct request_template){0},
					   &query, &text, &refusal);
	if (verdict != VERDICT_RIGHT || query.hits == 0) {
		run->failed++;
		return;
	}
	run->served++;
	histogram_add(&run->latency_ns, clock_steady_ns() - run->start_ns, 1);
}

static void await_replies(struct reconnect *run) {
	uint64_t end_ns = run->start_ns + (uint64_t)(run->bench->settings.seconds * 1e9);
	while (run->served + run->failed < run->opened && clock_steady_ns() < end_ns) {
		struct epoll_event events[EVENT_BATCH];
		int count = epoll_wait(run->poller, events, EVENT_BATCH, 10);
		for (int i = 0; i < count; i++)
			if (events[i].events == EPOLLOUT)
				send_get(run, events[i].data.fd);
			else
				read_reply(run, events[i].data.fd);
		progress_show(&run->bench->progress, "%" PRIu64 " clients served", run->served);
	}
}

static void report_reconnect(struct bench *bench, const struct reconnect *run) {
	uint64_t unserved = run->opened - run->served;
	report_count(bench->report, "served", run->served);
	report_count(bench->report, "unserved", unserved);
	json_object_set_new(bench->report, "last_served_ms",
			    json_real((double)histogram_quantile(&run->latency_ns, 1) / 1e6));
	report_latencies(bench->report, &run->latency_ns);
	if (unserved > 0)
		error_describe(&bench->server_fault,
			       "%" PRIu64 " clients got no value; check the server's -c", unserved);
}

static int run_reconnect(struct bench *bench, struct error *error) {
	sockets_allow_many();
	char get[TEXT_BYTES];
	struct reconnect run = {bench, .get = buffer_fixed(get, sizeof(get)),
				.poller = epoll_create1(0)};
	query_append(&run.get, &bench->dataset, query_form_of(READ_GET, false),
		     &(struct query){&(uint32_t){0}, .count = 1});
	int status = bench_apply(bench, ACTION_WRITE, 1, error);
	if (status == 0)
		status = bench_resolve(bench->settings.server, &run.address, error);
	run.start_ns = clock_steady_ns();
	while (status == 0 && run.opened < bench->settings.clients)
		status = connect_next(&run, error);
	if (status == 0) {
		await_replies(&run);
		report_reconnect(bench, &run);
	}
	for (uint64_t i = 0; i < run.opened; i++)
		close(run.sockets[i]);
	close(run.poller);
	return status;
}

// clang-format off
const struct scenario scenario_set = {
	{"memlane bench set", NULL,
	 "Send pipelined sets of random keys over TCP. More --keys than the cache holds make it\n"
	 "evict, other people's items too.",
	 ROWS(COMMON_ROWS,
	      SECONDS_ROW("2", "how long to send"),
	      KEYS_ROW("100000", UINT32_MAX),
	      SIZES_ROWS("32", "fixed"),
	      {"clients", 0, OPTION_NUMBER, SETTING(clients), "COUNT", "4", 1, 256,
	       "connections, each with up to 128 sets unanswered"},
	      {"rate", 'r', OPTION_NUMBER, SETTING(rate), "SETS", NULL, 1, RATE_LIMIT,
	       "send no more than this many a second"},
	      SEED_ROW)},
	.run = run_set,
};

const struct scenario scenario_lease = {
	{"memlane bench lease", NULL,
	 "Ask for two-second leases on absent keys, with pipelined meta gets, and fill none.\n"
	 "Leases take room in the cache.",
	 ROWS(COMMON_ROWS,
	      SECONDS_ROW("2", "how long to ask"))},
	.run = run_lease,
	.connects = true,
};

const struct scenario scenario_reconnect = {
	{"memlane bench reconnect", NULL,
	 "Open many connections at once, send a get on each, and time every reply from the start.",
	 ROWS(COMMON_ROWS,
	      {"clients", 0, OPTION_NUMBER, SETTING(clients), "COUNT", "10000", 1,
	       RECONNECT_CLIENT_LIMIT, "connections; the server's -c must allow them"},
	      SECONDS_ROW("10", "how long to wait for the last of them"))},
	.run = run_reconnect,
	.connects = true,
};
// clang-format on
