// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every client connects at the same moment, as after a failover, and sends one get.

#include "bench/scenario.h"
#include "bench/sockets.h"
#include "common/net/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENT_BATCH 256
#define REPLY_LIMIT_BYTES 1024

static const struct option_row rows[] = {
	COMMON_ROWS,
	{"clients", 0, OPTION_NUMBER, SETTING(clients), "COUNT", "10000", 1, 60000,
	 "connections; the server's -c must allow them"},
	SECONDS_ROW("10", "how long to wait for the last of them"),
};

struct storm {
	struct bench *bench;
	struct sockaddr_storage address;
	struct buffer get;
	int poller;
	uint64_t start_ns, opened, served, failed;
	struct histogram latency_ns;
	int sockets[];
};

static int open_next(struct storm *storm, struct error *error) {
	int descriptor = socket(storm->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
	if (descriptor < 0)
		return error_set(error, -errno,
				 "cannot open connection %" PRIu64 ": %s; raise ulimit -n",
				 storm->opened + 1, strerror(errno));
	storm->sockets[storm->opened++] = descriptor;
	// Closing sends a reset, so that no port is left waiting.
	setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
		   sizeof(struct linger));
	struct epoll_event event = {EPOLLOUT | EPOLLONESHOT, {.fd = descriptor}};
	if ((connect(descriptor, (struct sockaddr *)&storm->address, sizeof(storm->address)) < 0 &&
	     errno != EINPROGRESS) ||
	    epoll_ctl(storm->poller, EPOLL_CTL_ADD, descriptor, &event) < 0)
		storm->failed++;
	return 0;
}

static void send_get(struct storm *storm, int descriptor) {
	struct epoll_event event = {EPOLLIN | EPOLLONESHOT, {.fd = descriptor}};
	if (send(descriptor, storm->get.data, storm->get.length, MSG_NOSIGNAL) < 0 ||
	    epoll_ctl(storm->poller, EPOLL_CTL_MOD, descriptor, &event) < 0)
		storm->failed++;
}

static void read_reply(struct storm *storm, int descriptor) {
	char reply[REPLY_LIMIT_BYTES];
	ssize_t length = recv(descriptor, reply, sizeof(reply), 0);
	struct span text = {reply, (size_t)MAX(length, 0)};
	struct query query = {&(uint32_t){0}, .count = 1};
	if (reply_check(&storm->bench->dataset, &query, &text) != REPLY_RIGHT || query.hits == 0) {
		storm->failed++;
		return;
	}
	storm->served++;
	histogram_add(&storm->latency_ns, clock_steady_ns() - storm->start_ns, 1);
}

static void await_replies(struct storm *storm) {
	uint64_t end_ns = storm->start_ns + (uint64_t)(storm->bench->settings.seconds * 1e9);
	while (storm->served + storm->failed < storm->opened && clock_steady_ns() < end_ns) {
		struct epoll_event events[EVENT_BATCH];
		int count = epoll_wait(storm->poller, events, EVENT_BATCH, 10);
		for (int i = 0; i < count; i++)
			(events[i].events == EPOLLOUT ? send_get : read_reply)(storm,
									       events[i].data.fd);
		progress_show(&storm->bench->progress, "%" PRIu64 " clients served", storm->served);
	}
}

static int run_storm(struct storm *storm, struct error *error) {
	struct bench *bench = storm->bench;
	int status = connection_resolve(bench->settings.server, &storm->address, error);
	storm->start_ns = clock_steady_ns();
	while (status == 0 && storm->opened < bench->settings.clients)
		status = open_next(storm, error);
	if (status < 0)
		return status;
	await_replies(storm);
	report_count(bench->report, "served", storm->served);
	report_count(bench->report, "unserved", storm->opened - storm->served);
	report_real(bench->report, "last_served_ms",
		    (double)histogram_quantile(&storm->latency_ns, 1) / 1e6);
	report_latencies(bench->report, &storm->latency_ns);
	if (storm->served < storm->opened)
		error_describe(&bench->fault,
			       "%" PRIu64 " clients got no value; check the server's -c",
			       storm->opened - storm->served);
	return 0;
}

static int run(struct bench *bench, struct error *error) {
	sockets_allow_many();
	int status = bench_connect(bench, error);
	if (status == 0)
		status = pipeline_sweep(&bench->pipeline, ACTION_WRITE, &bench->dataset, 0, 1,
					error);
	if (status < 0)
		return status;
	struct storm *storm = calloc(1, sizeof(*storm) + bench->settings.clients * sizeof(int));
	if (storm == NULL)
		return error_set(error, -ENOMEM, "no memory for the clients; lower --clients");
	storm->bench = bench;
	storm->poller = epoll_create1(0);
	storm->get = buffer_growing(REPLY_LIMIT_BYTES);
	query_append(&storm->get, &bench->dataset, &(struct query){&(uint32_t){0}, .count = 1});
	status = run_storm(storm, error);
	for (uint64_t i = 0; i < storm->opened; i++)
		close(storm->sockets[i]);
	close(storm->poller);
	buffer_free(&storm->get);
	free(storm);
	return status;
}

const struct scenario scenario_reconnect = {
	{"memlane bench reconnect", NULL,
	 "Open many connections at once, send a get on each, and time every reply from the start.",
	 rows, ARRAY_LENGTH(rows)},
	run,
};
