// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One run of the daemon's threads, under one setup. A reload ends the run and begins another, which
// goes on from the position file just as a restart does.

#pragma once

#include "sync/setup.h"

// What lasts from one run to the next.
struct daemon_process {
	int argc;
	char **argv;
	int signal_descriptor; // a signalfd
	struct sync_counters counters;
	bool has_run;
	struct setup *next; // a reload leaves the setup of the next run here
};

// Runs until a signal, the end of --drain, or a failure. -ENODATA if changes are lost and the
// policy is to stop.
int daemon_run(struct daemon_process *process, struct setup *setup, struct error *error);
