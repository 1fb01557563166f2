// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// SIGHUP: the file is read again, and what can change in a running server does.

#pragma once

#include "server/server.h"

// For the main thread. It logs the outcome; after a failure nothing has changed.
void reload_run(struct server *server);
