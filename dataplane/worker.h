// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A worker is an lcore that polls its queues and answers each burst before it takes the next. It
// takes no lock (invariant 3). It is an RCU reader of the store and of its ports' services: online
// while it polls, quiescent between two rounds of its queues, and offline while it sleeps.
//
// A queue moves between two workers while both run, and is polled throughout:
//
// 1. The main thread names the queue's `assignee`, and raises the table's `generation`.
// 2. The assignee sees that, stays awake from then on, and names itself the `successor`.
// 3. The `poller` goes on until it sees that. Between two bursts it then makes the successor the
// poller.
//
// The main thread changes nothing more until every worker has reached the generation.

#pragma once

#include "rxtx.h"

#define RXQ_LIMIT (PORT_LIMIT * PORT_QUEUE_LIMIT)

struct assigned_rxq {
	alignas(CACHE_LINE_BYTES) struct rxq rxq;
	struct worker *assignee; // writer: the main thread; NULL to have the queue left alone
	struct worker
		*_Atomic successor; // writer: the assignee, once the main thread has cleared it
	// The only worker that may use `rxq`. Writer: that worker, or the main thread while it is
	// NULL.
	struct worker *_Atomic poller;
};

// Writer: the main thread, unless another is named.
struct rxq_table {
	_Atomic uint64_t generation;
	_Atomic uint64_t idle_sleep_us; // the longest; 0 to spin
	size_t count;
	struct assigned_rxq list[RXQ_LIMIT];
};

// Writer: the main thread before the start and the worker after it, unless another is named.
struct worker {
	alignas(CACHE_LINE_BYTES) struct responder responder;
	struct store store; // the responder's, which follows a resize between two bursts
	struct rxq_table *table;
	_Atomic uint64_t generation; // the last whose queues it has all taken, or given up
	uint64_t busy_cycles; // less than a microsecond's, not yet counted
	_Atomic bool stopping; // writer: the main thread
	pid_t thread_id;
	size_t rxq_count;
	struct rxq *rxqs[RXQ_LIMIT]; // those that it is the poller of
	struct tx_buffer tx_buffer;
	struct lane probe_lane; // takes the counts of the health check's gets, and is never read
};

// The body of a worker's thread. It ends once `stopping` is set.
void *worker_main(void *argument);
