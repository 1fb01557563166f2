// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One queue of changes for each cache server, and how far in the log each server has come. With a
// queue each, a server that is down delays no other.
//
// The source thread and the scan thread add changes, the main thread sends and removes them
// (sender.c), and the checkpoint thread saves the positions. One lock guards every field below
// that changes, apart from the atomic ones. It is the daemon's only lock.

#pragma once

#include "common/base/byte_queue.h"
#include "sync/core/settings.h"
#include "sync/core/shutdown.h"

#include <jansson.h>
#include <memlane.h>
#include <pthread.h>

// The most servers that can hold one key.
#define OWNER_LIMIT 1024
#define SAMPLE_LIMIT 2048

struct progress {
	uint64_t step; // the queues' `read_step`, which orders positions as they were read
	struct position position;
};

struct server_queue {
	const struct memlane_server *server;
	struct byte_queue changes;
	uint64_t added; // changes ever added
	uint64_t completed; // of those, how many were delivered, deferred, or replaced by a flush
	// Deletes that were answered with an error, as a router answers those for a dead server
	// behind it. They are tried again apart from `changes`, so that they delay no other key.
	struct byte_queue deferred;
	uint64_t deferred_count;
	uint64_t first_deferred; // `completed` when `deferred` stopped being empty
	uint64_t generation; // rises when a flush replaces the changes
	bool owes_flush;

	// The sender writes these.
	bool is_down;
	uint64_t flushes;
	uint64_t unstored; // sets that were delivered as deletes

	bool needs_scan; // the server may lack rows that a scan has already passed
	uint64_t scan_cutoff_ms; // scanned rows that were read until then are unsafe to store
	json_t *changed_keys; // the set of keys that the log changed during a scan's chunk

	// The checkpoint writes these. The server has had everything up to `reached`, and will be
	// at `pending` once queue_delivered() is as high as `pending_added`.
	struct progress reached;
	struct progress pending;
	uint64_t pending_added;
	// After a restart, the log is read from the server that is furthest behind. This is the
	// server's own saved position, in those partitions where the reader has yet to reach it.
	struct position skip_until;
};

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
	struct shutdown shutdown;
	struct sync_counters counters;
	_Atomic bool found_position; // the source sets it: the log holds the saved position
	int wake_descriptor; // an eventfd that wakes the main thread when a queue gets work
	size_t count;
	struct server_queue *each;
	struct server_queue **by_index; // by memlane_server's index; NULL outside this region

	pthread_mutex_t lock;
	pthread_cond_t changed; // a queue has shrunk, its server is down, or the daemon stops
	struct position read; // everything up to here is queued; the source writes it
	uint64_t read_step; // rises each time that `read` is set
	struct position saved; // the position file's `resume`; the checkpoint writes it
	bool chunk_is_open; // the scan writes it
	uint64_t scan_epoch; // the sender raises it to have every table scanned again

	// The source's thread writes these.
	uint64_t random;
	uint64_t next_sample_ms;
	uint64_t sample_count;
	struct sample samples[SAMPLE_LIMIT]; // a ring
};

// The caller zeroes `queues` and sets its first two fields. Close it also after a failure.
int queues_open(struct queues *queues, struct error *error);
void queues_close(struct queues *queues);

void queues_lock(struct queues *queues);
void queues_unlock(struct queues *queues);
// Whether this thread holds the lock, for assertions.
bool queues_are_locked(void);

// The request that carries a change to every cluster of the region, and not through a router.
struct memlane_request change_request(const struct change *change);

// These need the lock.

// Removes the first `count` changes, which take `bytes`.
void queue_complete(struct server_queue *queue, size_t count, size_t bytes);
// Adds a change to `deferred`. False if memory is short.
bool queue_defer(struct server_queue *queue, const struct change *change);
// Removes the first deferred change, which takes `bytes`.
void queue_drop_deferred(struct server_queue *queue, size_t bytes);
// How many changes have been delivered with none missing before them.
uint64_t queue_delivered(const struct server_queue *queue);
// Brings the queue's `reached` up to date.
void queue_update_progress(struct server_queue *queue, const struct queues *queues);

// The rest are what a source calls. They take the lock themselves, and return -ENODATA if changes
// are lost and the policy is to stop.

// Queues a commit's packed changes, or a scan's if `commit` is NULL. `as_deletes` turns sets and
// tombstones into plain deletes. It waits while a server that is up has a full queue, and returns
// -ECANCELED if the daemon stops meanwhile.
int queues_add(struct queues *queues, struct span changes, const struct commit_id *commit,
	       bool as_deletes, struct error *error);

// Records that everything up to the position is queued.
void queues_advance(struct queues *queues, const struct position *position);

// For a commit whose changes are unknown, as `error` says. Flushes the servers that lack it.
int queues_lose_commit(struct queues *queues, const struct commit_id *commit, struct error *error);

// For a log that no longer holds what follows `position`, as `error` says. Moves `position` on to
// the next server's, or else to `fallback`, and flushes the servers that are short of that.
int queues_lose_log(struct queues *queues, struct position *position,
		    const struct position *fallback, struct error *error);

// A scan opens a chunk before it reads some rows, and closes it once it has added them. A row is
// left out if the log changes its key in between: that change may be a plain delete, which leaves
// no version by which the server could refuse the older row.
void queues_set_chunk_open(struct queues *queues, bool is_open);

// Waits until each server that is up has had what is queued for it now.
int queues_await_scan(struct queues *queues);
