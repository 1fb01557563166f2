// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One queue of changes for each cache server of the region. With a queue each, a server that is
// down delays no other.
//
// The threads of the source, the scans and the checks add changes, the main thread sends and
// removes them (sender.c), and the checkpoint thread saves the positions. One lock guards every
// field below that changes, apart from the atomic ones. It is the daemon's only lock.

#pragma once

#include "sync/core/shutdown.h"
#include "sync/delivery/server_queue.h"

#include <pthread.h>

// The most servers that can hold one key.
#define OWNER_LIMIT 1024
#define SAMPLE_LIMIT 2048
// So many losses are logged in five seconds.
#define LOSS_LOG_LINES 10

// A change that monitor.c will look for in one server.
struct sample {
	char key[MEMLANE_KEY_LIMIT_BYTES];
	size_t key_bytes;
	enum change_kind kind;
	uint64_t version;
	uint64_t read_ms;
	const struct server_queue *queue;
	uint64_t added; // it is delivered once queue_delivered() is this high
};

struct queues {
	const struct sync_settings *settings;
	const struct memlane_config *cluster;
	struct sync_counters *counters;
	struct shutdown shutdown;
	_Atomic bool found_position; // the source sets it: the log holds the saved position
	int wake_descriptor; // an eventfd that wakes the main thread when a queue gets work
	size_t count;
	struct server_queue *each;
	struct server_queue **by_index; // by memlane_server's index; NULL outside this region

	pthread_mutex_t lock;
	pthread_cond_t changed; // a queue has shrunk, its server is down, or the daemon stops
	struct progress queued; // the source writes its place, and the checks its tables
	// After a restart, the furthest place that an earlier run read. The caches may reflect all
	// up to there, so the log must still hold that too. The source's thread writes these two.
	bool is_behind_earlier_run;
	struct log_place furthest;
	// A flush for a check's finding must be repeated until the reader has come this far, since
	// older values from the log can follow it. The thread of the checks writes these two, and
	// the source's ends the wait if the log is replaced.
	bool awaits_reader;
	struct position awaited;
	struct position saved; // the position file's `resume`; the checkpoint writes it
	bool chunk_is_open; // the scan writes it
	uint64_t scan_epoch; // the sender raises it to have every table scanned again
	struct log_limit loss_warnings[LOSS_LOG_LINES];

	// The source's thread writes these.
	uint64_t random;
	uint64_t next_sample_ms;
	uint64_t sample_count;
	struct sample samples[SAMPLE_LIMIT]; // a ring
};

// The caller zeroes `queues` and sets its first three fields. Close it also after a failure.
int queues_open(struct queues *queues, struct error *error);
void queues_close(struct queues *queues);

void queues_lock(struct queues *queues);
void queues_unlock(struct queues *queues);
// Whether this thread holds the lock, for assertions.
bool queues_are_locked(void);

// The request that carries a change to every cluster of the region, and not through a router.
struct memlane_request change_request(const struct change *change);

// These four need the lock. Here and in dispatch.h and losses.h, a call that can lose changes
// returns -ENODATA if the policy is to stop. One that adds changes waits while a server that is up
// has a full queue, and returns -ECANCELED if the daemon stops meanwhile.

int queues_enqueue(struct queues *queues, struct server_queue *queue, const struct change *change,
		   struct error *error);
// Counts and logs a loss. Returns 0 if the caller is to flush `what`.
int queues_apply_loss_policy(struct queues *queues, struct error cause, const char *what,
			     struct error *error);
// Has the server emptied, in place of all that waits for it.
void queues_schedule_flush(struct queues *queues, struct server_queue *queue);
// Records that everything up to the place is queued.
void queues_advance_locked(struct queues *queues, const struct log_place *place);

// The rest take the lock themselves.

void queues_advance(struct queues *queues, const struct log_place *place);

// A scan opens a chunk before it reads some rows, and closes it once it has added them. A row is
// left out if the log changes its key in between: that change may be a plain delete, which leaves
// no version by which the server could refuse the older row.
void queues_set_chunk_open(struct queues *queues, bool is_open);

// Waits until each server that is up has had what is queued for it now.
int queues_await_scan(struct queues *queues);
