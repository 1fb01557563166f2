// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The main thread's loop: it accepts connections, gives them to the workers in rotation, and
// handles signals.

#pragma once

#include "server/server.h"

// Returns when a signal from the signalfd `signals` says to stop.
int acceptor_run(struct server *server, int signals, struct error *error);
