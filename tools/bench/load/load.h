// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A load: one thread's stream of gets, and the count of what became of each. It knows nothing of
// sockets or mbufs. A transport asks it for requests and hands it replies.
//
// While a load runs, only its own thread touches it, except for `published_sent`.

#pragma once

#include "bench/load/query.h"
#include "bench/load/report.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/net/datagram.h"

#include <stdatomic.h>

// A request's id has 16 bits, as in memcached's UDP header, and is its index in `requests`.
#define LOAD_REQUEST_LIMIT 65536
#define LOAD_BURST 32
#define LOAD_SAMPLE_BYTES 64

struct load_plan {
	struct dataset dataset;
	struct popularity popularity;
	uint16_t keys_per_get;
	struct query_form form;
	uint64_t window; // closed loop: how many requests are kept unanswered
	uint64_t rate; // open loop: requests a second, whatever comes back; 0 for a closed loop
	uint64_t duration_ns;
	uint64_t timeout_ns; // after which a request is lost
	uint64_t seed;
};

// At the end of a run, sent = answered + refused + wrong + lost.
struct load_counts {
	uint64_t sent, answered, refused, wrong, lost;
	uint64_t keys, hits; // in the answered requests
	uint64_t stray; // datagrams that no request was waiting for
	struct histogram latency_ns;
};

struct load_request {
	struct query query;
	// Latency counts from when the request should have left. Counting from `sent_ns` would hide
	// the delay of every request that a stall kept from being sent.
	uint64_t due_ns;
	uint64_t sent_ns;
	struct buffer *parts; // the datagrams so far, of a message that has several
	uint16_t next_sequence;
	bool waiting;
	bool id_was_lost; // so a reply with this id may be a late one to an earlier request
};

// The start of the first bad reply, escaped for the user.
struct sample {
	char text[4 * LOAD_SAMPLE_BYTES + 1];
};

struct load {
	struct load_plan plan;
	struct request_template template;
	uint64_t random;
	uint64_t now_ns, start_ns, last_reply_ns;
	uint64_t oldest; // in the order of sending, no request before this one is waiting
	uint64_t waiting;
	_Atomic uint64_t published_sent; // the load's thread copies counts.sent here for others
	uint64_t stream_replies; // how many requests a TCP stream has answered
	bool stream_is_broken; // after a wrong reply, nothing tells where the next one starts
	struct sample wrong_sample, refusal_sample;
	struct load_counts counts;
	struct load_request requests[LOAD_REQUEST_LIMIT];
	uint32_t numbers[]; // of the keys: plan.keys_per_get for each request id
};

// How a load's requests travel: UDP sockets, a TCP connection, or a queue of a DPDK port. No call
// but wait() blocks.
struct transport {
	// Called on the load's thread before and after each run. Either may be NULL.
	void (*start)(struct transport *transport, const struct load *load);
	void (*stop)(struct transport *transport);
	// Gives the load what has arrived. Returns how many datagrams or bytes, or -errno.
	int (*receive)(struct transport *transport, struct load *load, struct error *error);
	// Issues and sends up to `count` requests, which is LOAD_BURST at most and may be 0.
	int (*send)(struct transport *transport, struct load *load, unsigned count,
		    struct error *error);
	// Sleeps until something arrives. NULL for a transport that must be polled.
	void (*wait)(struct transport *transport, uint64_t timeout_ns);
	void (*close)(struct transport *transport);
};

// NULL if memory is short.
struct load *load_create(const struct load_plan *plan);
void load_destroy(struct load *load);

// Prepares for another run. The load remembers which ids were lost, so that a late reply to the
// last run is not called wrong.
void load_reset(struct load *load, uint64_t rate);

// Sends for the plan's duration, and then waits until every request is answered or lost.
// `progress` may be NULL.
int load_run(struct load *load, struct transport *transport, struct progress *progress,
	     struct error *error);

// The rest is for transports.

// Call this between receiving replies and handing them over, since it sets their time of arrival.
static inline void load_read_clock(struct load *load) {
	load->now_ns = clock_steady_ns();
}

// Draws the keys of `count` more requests, and returns the first one's id. The others follow it.
uint16_t load_issue(struct load *load, unsigned count);

// Issues one request, appends its text and returns its id.
uint16_t load_append_get(struct load *load, struct buffer *text);

// Issues one request as a datagram, and returns its length: DATAGRAM_LIMIT_BYTES at most.
size_t load_write_datagram(struct load *load, char *datagram);

// Checks up to LOAD_BURST datagrams. A reply may be numbered as one message or, as memcached does,
// as one message for each key. If a datagram is missing or out of order the request is lost, as it
// is for real clients.
void load_take_datagrams(struct load *load, const struct span *datagrams, unsigned count);

// Checks the replies at the front of a TCP stream's input. Returns how many bytes it is done with.
size_t load_take_stream(struct load *load, struct span input);

// Counts the outcome of a request that is waiting. VERDICT_UNFINISHED is a loss. `text` starts
// where a wrong reply went wrong.
void load_complete(struct load *load, struct load_request *request, enum verdict verdict,
		   struct span text);
