// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread that reads the cluster file again. Resolving names and connecting to the servers take
// time, during which the main thread must go on accepting connections.

#pragma once

#include "router/router.h"

// The workers are running from before the start until after the stop.
int reloader_start(struct reloader *reloader, struct router *router, struct error *error);
// Waits for a reload that is under way.
void reloader_stop(struct reloader *reloader);

// A reload that fails changes nothing, and logs why.
void reloader_request(struct reloader *reloader);
