// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What waits for one cache server, and how far in the log that server has come. Every call needs
// the lock that queues.h describes.
//
//   source ---> changes ---> sender ---> server
//      |         ^    |         |
//      v         |    v         v
//   second_deletes  prefix_flushes, deferred

#pragma once

#include "common/base/byte_queue.h"
#include "sync/core/findings.h"
#include "sync/core/settings.h"

#include <jansson.h>
#include <memlane.h>
#include <sys/queue.h>

// What may be saved once all that was queued before it has been delivered.
struct progress {
	uint64_t step; // orders them as they were queued
	struct log_place place;
	struct table_states tables;
};

// A server flushes a prefix by walking its index in steps. That can take seconds, so the steps take
// turns with the changes that follow.
struct prefix_flush {
	TAILQ_ENTRY(prefix_flush) link;
	uint64_t cursor;
	uint64_t completed; // the queue's, when this walk was asked for
	bool walks_again; // it was asked for again, and this walk may have passed the keys in
			  // question
	uint64_t again_completed;
	size_t length;
	char prefix[MEMLANE_KEY_LIMIT_BYTES];
};

struct server_queue {
	const struct memlane_server *server;
	const struct sync_settings *settings;
	struct byte_queue changes;
	uint64_t added; // changes ever added
	uint64_t completed; // of those, how many have left `changes`
	// Deletes that were answered with an error, as a router answers those for a dead server
	// behind it. They are tried again apart from `changes`, so that they delay no other key.
	struct byte_queue deferred;
	uint64_t deferred_count;
	uint64_t first_deferred; // `completed` when `deferred` stopped being empty
	// A reader whose transaction began before a commit still sees the old row, and can cache it
	// after the delete. So a copy of each delete waits here, with the time at which it is due
	// in `read_ms`, and then joins `changes`.
	struct byte_queue second_deletes;
	uint64_t second_added, second_released;
	TAILQ_HEAD(, prefix_flush) prefix_flushes;
	uint64_t generation; // rises when a flush replaces all the above
	bool owes_flush;
	uint64_t second_flush_ms; // a flush before this time must be repeated then; 0 once it is

	// The sender writes these.
	bool is_down;
	uint64_t down_since_ms;
	uint64_t flushes, prefixes_flushed;
	uint64_t unstored; // sets that were delivered as deletes

	bool needs_scan; // the server may lack rows that a scan has already passed
	uint64_t scan_cutoff_ms; // scanned rows that were read until then are unsafe to store
	json_t *changed_keys; // the set of keys that the log changed during a scan's chunk

	// The server has had everything up to `reached`. It will be at `pending` once that many
	// second deletes are released and that many changes delivered.
	struct progress reached;
	struct progress pending;
	uint64_t pending_second;
	uint64_t pending_added;
	// After a restart, the log is read from the server that is furthest behind. This is the
	// server's own saved position, in those partitions where the reader has yet to reach it.
	struct position skip_until;
};

// The caller zeroes the queue.
void queue_open(struct server_queue *queue, const struct memlane_server *server,
		const struct sync_settings *settings);
void queue_close(struct server_queue *queue);

// Adds a change, and its second delete if it has one. False if memory is short, as below.
bool queue_add(struct server_queue *queue, const struct change *change, uint64_t now_ms);
bool queue_add_second_delete(struct server_queue *queue, struct change change, uint64_t now_ms);
// Moves second deletes that are due to `changes`.
void queue_release_second_deletes(struct server_queue *queue, uint64_t now_ms);

// Removes the first `count` changes, which take `bytes`.
void queue_complete(struct server_queue *queue, size_t count, size_t bytes);
// Adds a change to `deferred`.
bool queue_defer(struct server_queue *queue, const struct change *change);
// Removes the first deferred change, which takes `bytes`.
void queue_drop_deferred(struct server_queue *queue, size_t bytes);

// Moves the first change, which flushes a prefix, to `prefix_flushes`.
void queue_start_prefix_flush(struct server_queue *queue, const struct change *change);
// Records the answer to a step of the first of those. `cursor` is 0 if its walk is complete.
void queue_step_prefix_flush(struct server_queue *queue, uint64_t cursor);

// Owes the server a flush in place of those. Its other changes stay, in case it refuses that too.
void queue_widen_prefix_flushes(struct server_queue *queue);
// Drops all that waits, and owes the server a flush instead.
void queue_replace_with_flush(struct server_queue *queue);
bool queue_owes_any_flush(const struct server_queue *queue);

// Whether the server got the commit before the restart. False for NULL.
bool queue_already_has(const struct server_queue *queue, const struct commit_id *commit);

// How many changes have been delivered with none missing before them.
uint64_t queue_delivered(const struct server_queue *queue);
// Brings `reached` up to date. `queued` is the latest progress.
void queue_update_progress(struct server_queue *queue, const struct progress *queued);
