// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The main thread's loop: it accepts connections, gives them to the workers in rotation, and
// handles signals.

#pragma once

#include "common/server/event_loop.h"
#include "common/server/process.h"

struct acceptor_hooks {
	struct event_loop *(*loop_of)(void *context, size_t worker);
	void (*note_connection)(void *context, int descriptor); // may be NULL
	void (*reload)(void *context); // on SIGHUP
	void *context;
};

// Gives the supervisor the listening sockets, and says that clients are being served.
void acceptor_announce(const struct front_end *front, struct process *process);

// Returns when a signal from the signalfd `signals` says to stop.
void acceptor_run(struct front_end *front, const struct acceptor_hooks *hooks,
		  struct counters *counters, int signals);
