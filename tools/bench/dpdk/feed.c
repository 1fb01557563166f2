// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Starts a run for each order, judges it, and reports the lcore's rate. One process serves
// many short runs, so that those of different requests and builds can alternate faster than a
// shared host changes its speed.

#include "bench/dpdk/feed.h"

#include "bench/scenario.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include <rte_cycles.h>

#define ORDER_LIMIT_BYTES 1024
#define REPORT_LIMIT_BYTES 2048
// The lcore returns to its loop this often while it has no order, so that it can be stopped.
#define ORDER_WAIT_MS 200
// The load's records for all 65,536 ids would take several megabytes of the lcore's caches.
#define IDS_IN_USE 1024
// What a frame adds on the wire: Ethernet's checksum, preamble and gap.
#define WIRE_OVERHEAD_BYTES 24

// Writer: the lcore, once feed_connect() has returned.
static struct {
	int socket; // -1 once the other end has closed it
	char order[ORDER_LIMIT_BYTES]; // the settings point into it
	struct bench bench;
	struct load *load; // NULL between runs
	struct flow flow;
	uint64_t end_ns;
	uint64_t reply_wire_bytes, lcore_cycles;
} feed;

// clang-format off
static const struct scenario scenario_feed = {
	.options = {"an order to the feed", NULL, "Run one load inside the data plane.",
	 ROWS(PREFIX_ROW,
	      WORKLOAD_ROWS,
	      TARGET_ROWS,
	      SECONDS_ROW("1", "how long to run, with the time that is not measured"))},
};
// clang-format on

int feed_connect(const char *path, struct error *error) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	feed.socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (feed.socket < 0 ||
	    connect(feed.socket, (struct sockaddr *)&address, sizeof(address)) < 0)
		return error_set(error, -errno, "cannot connect to %s: %s", path, strerror(errno));
	return 0;
}

// Takes over `report`.
static void answer_order(json_t *report) {
	char text[REPORT_LIMIT_BYTES];
	size_t length = json_dumpb(report, text, sizeof(text), 0);
	send(feed.socket, text, MIN(length, sizeof(text)), MSG_NOSIGNAL);
	json_decref(report);
}

static void answer_with_error(const struct error *error) {
	answer_order(json_pack("{ss}", "error", error->text));
}

static int read_order(struct error *error) {
	char name[] = "feed", *words[ORDER_LIMIT_BYTES / 2 + 2] = {name}, *rest = feed.order;
	int count = 1;
	while ((words[count] = strtok_r(rest, " ", &rest)) != NULL)
		count++;
	feed.bench = (struct bench){0};
	return bench_read_options(&feed.bench, &scenario_feed, count, words, error);
}

static int start_run(struct error *error) {
	const struct bench_settings *settings = &feed.bench.settings;
	feed.flow = (struct flow){.source.mac = {{2, 0, 0, 0, 0, 2}}, .port_count = 1};
	int status = read_order(error);
	if (status == 0)
		status = workload_resolve(&feed.bench, error);
	if (status == 0 && settings->dpdk.target == NULL)
		status = error_set(error, -EINVAL, "give --target, the data plane's address");
	if (status == 0)
		status = bench_resolve_flow(&feed.flow, settings, error);
	if (status == 0)
		status = workload_create_load(&feed.bench, 0, &feed.load, error);
	if (status != 0)
		return status;
	flow_prepare(&feed.flow, feed.load);
	feed.reply_wire_bytes = feed.lcore_cycles = 0;
	feed.end_ns = clock_steady_ns() + feed.load->plan.duration_ns;
	return 0;
}

static void await_order(void) {
	if (poll(&(struct pollfd){.fd = feed.socket, .events = POLLIN}, 1, ORDER_WAIT_MS) <= 0)
		return;
	ssize_t length = recv(feed.socket, feed.order, sizeof(feed.order) - 1, 0);
	if (length <= 0) {
		close(feed.socket);
		feed.socket = -1;
		return;
	}
	feed.order[length] = '\0';
	struct error error;
	if (start_run(&error) < 0)
		answer_with_error(&error);
}

// The lcore has finished with the last requests, so a get that is still waiting is lost.
static int check_counts(const struct load *load, struct error *error) {
	const struct load_counts *counts = &load->counts;
	if (counts->wrong > 0)
		return error_set(error, -EBADMSG, "a reply was wrong, from '%s'",
				 load->wrong_sample.text);
	if (counts->refused > 0)
		return error_set(error, -EREMOTEIO, "a get was refused with '%s'",
				 load->refusal_sample.text);
	if (counts->stray > 0)
		return error_set(error, -EBADMSG,
				 "a frame had a wrong header or checksum, or answered no get");
	if (counts->lost > 0 || load->waiting > 0)
		return error_set(error, -ETIMEDOUT, "a get had no whole reply from the lcore");
	if (counts->hits < counts->keys)
		return error_set(error, -ENOENT, "%" PRIu64 " keys missed",
				 counts->keys - counts->hits);
	return 0;
}

// callgrind writes its counts on entering this; see comparison/feed.py.
static __attribute__((noinline)) json_t *report_run(void) {
	json_t *report = json_object();
	uint64_t keys = feed.load->counts.keys;
	report_count(report, "keys", keys);
	report_ratio(report, "wire_bytes_per_key", feed.reply_wire_bytes, keys);
	report_rate(report, "keys_per_second", keys,
		    (double)feed.lcore_cycles / (double)rte_get_tsc_hz());
	return report;
}

static void end_run_if_due(void) {
	struct error error;
	if (check_counts(feed.load, &error) < 0)
		answer_with_error(&error);
	else if (clock_steady_ns() >= feed.end_ns)
		answer_order(report_run());
	else
		return;
	load_destroy(feed.load);
	feed.load = NULL;
}

// On a real link, a reply with another destination would never arrive. Here nothing else sees to
// it.
static bool is_for_the_load(struct span frame) {
	const struct endpoint *own = &feed.flow.source;
	struct packet packet;
	return packet_parse(frame, &packet) == PACKET_UDP && packet.destination.port == own->port &&
	       address_equal(&packet.destination.address, &own->address) &&
	       memcmp(&packet.destination.mac, &own->mac, sizeof(own->mac)) == 0;
}

void feed_take_replies(const struct span *frames, unsigned count) {
	if (feed.load == NULL)
		return;
	for (unsigned i = 0; i < count; i++) {
		feed.reply_wire_bytes += MAX(frames[i].length, ETH_ZLEN) + WIRE_OVERHEAD_BYTES;
		feed.load->counts.stray += !is_for_the_load(frames[i]);
	}
	flow_take(&feed.flow, feed.load, frames, count);
}

void feed_add_lcore_cycles(uint64_t cycles) {
	feed.lcore_cycles += cycles;
}

bool feed_write_requests(char *const *frames, size_t *lengths) {
	if (feed.load != NULL)
		end_run_if_due();
	if (feed.load == NULL)
		await_order();
	if (feed.load == NULL)
		return false;
	// A request's id is the number sent before it, and no request is waiting now.
	feed.load->counts.sent %= IDS_IN_USE;
	for (size_t i = 0; i < FEED_REQUESTS; i += LOAD_BURST)
		flow_issue(&feed.flow, feed.load, frames + i, lengths + i, LOAD_BURST);
	return true;
}
