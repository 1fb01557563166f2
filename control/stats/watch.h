// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `watch`: passes events from the threads where they happen to the connections that watch them.
//
// While nobody watches a kind of event, one costs a load of `kinds`. Otherwise its thread tests
// each watcher's filter, with no lock, and copies the event into the queues of those that want it.
// Only a watcher's own worker makes lines of them. An event that finds a queue full is counted and
// dropped, so no thread ever waits for a watcher's client.
//
// A watcher's lock is held only to copy one event or to exchange two buffers. It is taken with the
// cache's locks held, so no other lock may be taken under it.

#pragma once

#include "stats/watch_line.h"

#include <pthread.h>

#define WATCHER_LIMIT 20

// The words of a `watch` command.
struct watch_filter {
	uint32_t kinds; // a bit for each enum watch_kind
	struct span prefix;
};

struct watcher {
	// Writer: its worker, with `lock`. Others read these without it too, and then again with
	// it.
	_Atomic uint32_t kinds; // 0 while the place is free
	_Atomic uint8_t prefix_bytes;
	_Atomic char prefix[KEY_LIMIT_BYTES];
	// The worker whose watcher this is, or NULL. Writer: that worker, with the watch's lock.
	const struct cache_worker *_Atomic worker;

	// Writer: the holder of `lock`. The two atomic ones are read without it.
	pthread_mutex_t lock;
	char *queue;
	_Atomic size_t queued_bytes;
	_Atomic uint64_t skipped; // events behind the queue's last; any thread adds to it

	// Writer: its worker.
	void *connection;
	uint64_t wake_at_ms;
	char *batch; // the queue before this one
	struct span unprinted; // of the batch
	uint64_t batch_skipped;
};

struct watch {
	_Atomic uint32_t kinds; // of all watchers; writer: the holder of `lock`
	pthread_mutex_t lock; // for opening and closing watchers
	struct watcher watchers[WATCHER_LIMIT];
	_Atomic uint64_t last_id; // writer: any thread
};

// The memory must be zero.
void watch_init(struct watch *watch);

static inline bool watch_wants(const struct watch *watch, enum watch_kind kind) {
	return UNLIKELY(atomic_load_explicit(&watch->kinds, memory_order_relaxed) & 1U << kind);
}

// Any thread may call these. Both do nothing if nobody watches.
void watch_publish(struct watch *watch, struct watch_event *event);
void watch_publish_read(struct watch *watch, const struct key_sample *read, bool is_sampled);

// Calls `wake` for the connections of the worker's watchers whose turn has come. It may close them.
// Returns how long the worker may sleep, in milliseconds, or -1 if it has no watcher.
int watch_wake(struct watch *watch, const struct cache_worker *worker,
	       void (*wake)(void *connection));

// False if a word is unknown. The filter points into `words`.
bool watch_filter_parse(struct span words, struct watch_filter *filter);

// Only the worker that opens a watcher may call the rest. -EMFILE at WATCHER_LIMIT, or -ENOMEM.
int watcher_open(struct watch *watch, const struct watch_filter *filter,
		 const struct cache_worker *worker, void *connection, struct watcher **opened);
void watcher_close(struct watch *watch, struct watcher *watcher);

// Appends a few lines. False if there were none.
bool watcher_print_some(struct watcher *watcher, const struct cache *cache, struct buffer *lines);
// Appends the command that opens a watcher like this one.
void watcher_print_command(const struct watcher *watcher, struct buffer *line);
