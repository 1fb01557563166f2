// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// SIGHUP: reads the config file again, and applies the settings that can change in a running
// server.

#pragma once

#include "server/server.h"

// For the main thread. It logs the outcome; after a failure nothing has changed.
void reload_run(struct server *server);
