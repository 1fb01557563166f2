// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the daemon needs of a log. A driver turns its log into changes, and passes them on with the
// last group of calls in queues.h. Its own calls fail with -EAGAIN if another try may work.

#pragma once

#include "sync/delivery/queues.h"

struct source {
	struct queues *queues;
	struct position position; // from where to read next
	void *state; // the driver's

	// connect() sets these.
	struct position end; // of the log
	struct position fallback; // where to start in a first run, or after a gap
};

struct source_driver {
	// Connects, and checks that the server hides no changes.
	int (*connect)(struct source *source, struct error *error);
	// Reads on from `position` until the daemon stops. -ESTALE if the log no longer holds that
	// position, and -ENODATA if changes are lost and the policy is to stop.
	int (*follow)(struct source *source, struct error *error);
	// Also called after a failed connect().
	void (*disconnect)(struct source *source);
	// Queues every row of the rule's table, on another thread. NULL if there are no tables.
	int (*scan)(struct queues *queues, const struct rule *rule, struct error *error);
};

// In mariadb/binlog.c and kafka.c, which export nothing else.
extern const struct source_driver mariadb_driver, kafka_driver;
