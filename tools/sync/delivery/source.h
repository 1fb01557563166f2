// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the daemon needs of a log. A driver turns its log into changes, and passes them on with
// dispatch_changes(), losses_flush() and queues_advance(). Its own calls fail with -EAGAIN if
// another try may work, and with -EINVAL if somebody must first change a setting.

#pragma once

#include "sync/delivery/dispatch.h"
#include "sync/delivery/losses.h"

#include <errno.h>

// How follow() ends if the log no longer holds what comes after the place, and if it is no longer
// the log that the place is in.
#define SOURCE_GAP (-ESTALE)
#define SOURCE_OTHER_LOG (-EIDRM)

struct source {
	struct queues *queues;
	struct log_place place; // from where to read next
	bool is_first_run; // so `place` is empty
	void *state; // the driver's, from connect() until disconnect(); otherwise NULL
	struct position queued_before; // the driver's too, and kept from one connection to the next

	// connect() sets these.
	struct position end; // of the log
	struct position fallback; // where to start in a first run, or after a gap
};

// The furthest that the log has been read, by this run or an earlier one.
static inline const struct log_place *source_furthest(const struct source *source) {
	return source->queues->is_behind_earlier_run ? &source->queues->furthest : &source->place;
}

#define VISIBILITY_PAUSE_LIMIT_US 20000

// Call it before each try to see a commit that queries may not see yet, with a `pause_us` that
// starts at 0. Most show at once, so the pause grows from nothing. Returns -ECANCELED if the daemon
// stops.
static inline int source_pause_for_commit(const struct source *source, useconds_t *pause_us) {
	if (*pause_us > 0)
		usleep(*pause_us);
	*pause_us = MIN(2 * *pause_us + 100, VISIBILITY_PAUSE_LIMIT_US);
	return source->queues->shutdown.requested ? -ECANCELED : 0;
}

struct source_driver {
	// Looks for all that would keep changes from the daemon, on a connection of its own.
	int (*check)(const struct sync_settings *settings, struct findings *findings,
		     struct error *error);
	int (*connect)(struct source *source, struct error *error);
	// Reads on from `place` until the daemon stops.
	int (*follow)(struct source *source, struct error *error);
	// Also called after a failed connect().
	void (*disconnect)(struct source *source);
	// Queues every row of the rule's table, on a connection of its own. NULL if there are no
	// tables.
	int (*scan)(struct queues *queues, const struct rule *rule, struct error *error);
};

// In binlog/binlog.c, postgresql/replication.c and kafka/topic.c, which export nothing else.
extern const struct source_driver binlog_driver, postgresql_driver, kafka_driver;
