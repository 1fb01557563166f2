// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keeping every thread but the main one between two pieces of work, for a change to what they
// share.

#pragma once

#include "server/server.h"

// The caller holds change_lock, and has ended its own work if it has any.
void pause_threads(struct server *server);
void unpause_threads(struct server *server);
