// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the daemon needs of a log. Each call fails with -EAGAIN if another try may work.

#pragma once

#include "sync/delivery/dispatch.h"

struct source {
	struct dispatcher *dispatcher;
	struct position position; // from where to read next
	struct position end; // of the log, when it was last connected
	// Where a first run starts, and where reading goes on after a gap.
	struct position first;
	struct position after_gap;
	void *state; // the driver's
};

struct source_driver {
	// Connects, checks that the server hides no changes, and sets the source's other positions.
	int (*connect)(struct source *source, struct error *error);
	// Reads on from `position` until the daemon stops. -ESTALE if the log no longer has that
	// place, and -ENODATA if changes are lost and the policy is to stop.
	int (*follow)(struct source *source, struct error *error);
	// Also after a failed connect().
	void (*disconnect)(struct source *source);
};

extern const struct source_driver mariadb_driver, kafka_driver;
