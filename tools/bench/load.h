// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A stream of gets, and the account of what became of each. It knows nothing of sockets or mbufs:
// a transport asks it for requests and hands it replies.

#pragma once

#include "bench/histogram.h"
#include "bench/popularity.h"
#include "bench/progress.h"
#include "bench/stencil.h"
#include "common/base/clock.h"
#include "common/base/error.h"

#include <stdatomic.h>

// A request's id has 16 bits, and is its place in the table of requests.
#define LOAD_REQUEST_LIMIT 65536
#define LOAD_BURST 32
#define LOAD_SAMPLE_BYTES 64

struct load_plan {
	struct dataset dataset;
	struct popularity popularity;
	uint16_t keys_per_get;
	uint64_t window; // closed loop: how many requests are kept unanswered
	uint64_t rate; // open loop: requests a second, whatever comes back; 0 for a closed loop
	uint64_t duration_ns;
	uint64_t timeout_ns; // after which a request is lost
	uint64_t seed;
};

// In the end, sent = answered + refused + wrong + lost.
struct load_tally {
	uint64_t sent, answered, refused, wrong, lost;
	uint64_t keys, hits; // in the answered requests
	uint64_t stray; // datagrams that no request was waiting for
	struct histogram latency_ns;
};

struct request {
	struct query query;
	uint64_t due_ns; // latency counts from when it should have left
	uint64_t sent_ns;
	struct buffer *parts; // the start of a message of several datagrams
	uint16_t next_sequence;
	bool waiting;
	bool id_was_lost; // so a reply under this id may belong to an earlier request
};

// The start of the first bad reply, escaped for the user.
struct sample {
	char text[4 * LOAD_SAMPLE_BYTES + 1];
};

struct load {
	struct load_plan plan;
	struct stencil stencil;
	uint64_t random;
	uint64_t now_ns, start_ns, last_reply_ns;
	uint64_t oldest; // no request before this one is waiting
	uint64_t waiting;
	_Atomic uint64_t published_sent; // the load's thread copies tally.sent here for others
	bool out_of_step; // a wrong reply has made the rest of a stream unreadable
	struct sample wrong_sample, refusal_sample;
	struct load_tally tally;
	struct request requests[LOAD_REQUEST_LIMIT];
	uint32_t numbers[];
};

// Each call but wait() returns at once.
struct transport {
	// Called on the load's thread before and after each run. Either may be NULL.
	void (*start)(struct transport *transport, const struct load *load);
	void (*stop)(struct transport *transport);
	// Hands over what has arrived. Returns how many datagrams or bytes, or a negative errno.
	int (*receive)(struct transport *transport, struct load *load, struct error *error);
	// Issues and sends up to `count` requests, which is LOAD_BURST at most and may be 0.
	int (*send)(struct transport *transport, struct load *load, unsigned count,
		    struct error *error);
	// Sleeps until something arrives. NULL for a transport that must be polled.
	void (*wait)(struct transport *transport, uint64_t timeout_ns);
	void (*close)(struct transport *transport);
};

// NULL without memory.
struct load *load_create(const struct load_plan *plan);
void load_destroy(struct load *load);

// Readies a load for another run, in which late replies to the last one are still known as such.
void load_reset(struct load *load, uint64_t rate);

// `progress` may be NULL.
int load_run(struct load *load, struct transport *transport, struct progress *progress,
	     struct error *error);

// A transport calls this between fetching replies and handing them over.
static inline void load_read_clock(struct load *load) {
	load->now_ns = clock_steady_ns();
}

// Draws the keys of `count` more requests, and returns the first one's id. The others follow it.
uint16_t load_issue(struct load *load, unsigned count);

void load_append_get(struct load *load, uint16_t id, struct buffer *text);

// Checks the front of `text` as more of the request's reply. Settling it is up to the caller.
enum verdict load_check(struct load *load, struct request *request, struct span *text);

// Counts requests whose whole reply was one right hit. One that is not waiting counts as a stray.
void load_settle_hits(struct load *load, const uint16_t *ids, unsigned count);

// Counts a request's outcome; REPLY_UNFINISHED is a loss. `text` is where a wrong reply went wrong.
void load_settle(struct load *load, struct request *request, enum verdict verdict,
		 struct span text);
