// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a run of `memlane selftest` knows and has counted. All its parts share this.

#pragma once

#include "cli/selftest/items.h"
#include "common/base/clock.h"
#include "common/net/datagram.h"
#include "common/store/status.h"
#include "common/topology/cpus.h"

#include <signal.h>

#define SELFTEST_QUEUE_LIMIT (STATUS_PORT_LIMIT * CPU_LIST_LIMIT)
#define TARGET_LIMIT 16
#define UDP_PORT_LIMIT 64
// Lcores must answer requests up to this length. Under AF_XDP the kernel may take longer ones.
#define STANDARD_MTU_BYTES 1500
// Lengths are tallied by their highest bit: up to 64, up to 128, and so on.
#define LENGTH_RANGE_COUNT 11
#define TRY_LIMIT 3

struct selftest_settings {
	const char *server, *prefix;
	struct option_list targets, ports;
	uint64_t timeout_ms, limit_s;
	struct credential_settings credentials; // for TCP
};

// Both are 0 while it is empty.
struct length_range {
	size_t least, most;
};

// Each request is sent, and may be one of the others too.
struct tally {
	uint64_t sent;
	uint64_t retried; // answered rightly, but not at the first try
	uint64_t lost; // not answered in TRY_LIMIT tries
	uint64_t wrong;
	struct length_range lengths;
};

// An address of the server.
struct target {
	struct host_port name; // numeric, with its first UDP port
	size_t header_bytes; // of IP, UDP and memcached's framing
	size_t path_mtu_bytes; // as this host's kernel knows it
	size_t flow_count; // of those that the checks use
	struct tally by_port[UDP_PORT_LIMIT];
};

struct queue {
	const json_t *row; // of `stats queues`, at the start
	bool is_wanted; // see port_is_wanted()
	const struct udp_flow *flow; // NULL until one is found that it answers
	struct tally silent; // of the flows whose requests it counted, and that got no reply
};

// A socket with a source port of its own, connected to one UDP port of a target.
struct udp_flow {
	int socket;
	uint16_t source_port;
	struct target *target;
	size_t position; // among the target's flows that the checks use
	unsigned port_offset; // from the target's first port
	uint64_t jumbo_answers;
	struct tally tally;
};

// X(name, label, composer, who must answer, what a request's length is the length of)
#define SELFTEST_CHECKS(X)                                                         \
	X(SOURCE_PORTS, "source ports", compose_get, BY_LCORES, OF_NOTHING)        \
	X(REQUESTS, "requests", compose_request, BY_LCORES, OF_PACKET)             \
	X(REPLIES, "replies", compose_reply, BY_LCORES, OF_PACKET)                 \
	X(LONG_REPLIES, "long replies", compose_reply, BY_LCORES, OF_TEXT)         \
	X(HANDOFFS, "hand-offs", compose_lease, BY_HANDOFF, OF_NOTHING)            \
	X(JUMBO_REQUESTS, "jumbo requests", compose_request, BY_EITHER, OF_PACKET) \
	X(JUMBO_HANDOFFS, "jumbo hand-offs", compose_lease, BY_EITHER, OF_NOTHING) \
	X(AFTER_DELETE, "gets after a delete", compose_deleted_get, BY_LCORES, OF_NOTHING)

#define CHECK_ENUMERATOR(name, ...) CHECK_##name,
enum check_name {
	SELFTEST_CHECKS(CHECK_ENUMERATOR) CHECK_COUNT
};

// Requests that the server counts as answered, from any client.
struct answer_counts {
	double by_lcores, by_handoff, by_kernel;
};

struct check {
	const char *label;
	composer *compose;
	enum {
		BY_LCORES,
		BY_HANDOFF,
		BY_EITHER
	} answered;
	enum {
		OF_NOTHING,
		OF_PACKET, // the IP packet, which is what an MTU limits
		OF_TEXT
	} length_is;

	struct tally tally, by_length[LENGTH_RANGE_COUNT];
	struct length_range answered_lengths, lost_lengths, wrong_lengths;
	uint64_t skipped; // requests past a limit of the server, or the path's MTU
	struct answer_counts counted; // while the check ran
	char first_wrong[128]; // says where the reply differed, and shows none of it
};

// Replies to `stats`, `stats queues` and `stats ports`.
struct server_stats {
	json_t *general, *queues, *ports;
};

struct selftest {
	struct selftest_settings settings;
	struct items items; // its connection serves for stats too
	uint64_t started_ms;
	const volatile sig_atomic_t *interrupted;
	bool stopped_early;

	json_t *server_settings;
	struct server_stats before, after;
	unsigned udp_port_count;
	double key_limit, reply_limit_bytes; // of a request over UDP
	size_t link_mtu_bytes; // the least of the server's ports; 0 if unknown

	size_t target_count, queue_count, flow_count;
	struct target targets[TARGET_LIMIT];
	struct queue queues[SELFTEST_QUEUE_LIMIT];
	struct udp_flow flows[SELFTEST_QUEUE_LIMIT + TARGET_LIMIT]; // those that the checks use
	uint64_t source_ports_tried, source_ports_lost;

	struct check checks[CHECK_COUNT];
	struct prober *prober;
	int socket_error; // the last errno that a UDP socket gave, or 0
	uint64_t missing_items;
	struct error failure; // what ended the run early; empty if nothing did
};

static inline uint64_t tally_answered(const struct tally *tally) {
	return tally->sent - tally->lost;
}

// Asked before more is sent. Once it has said no, the test is incomplete.
static inline bool selftest_may_go_on(struct selftest *test) {
	test->stopped_early |= *test->interrupted || clock_steady_ms() - test->started_ms >=
							     test->settings.limit_s * 1000;
	return !test->stopped_early;
}
