// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// SIGHUP: reading the cluster file or the list of servers again, which resolves their names again.

#pragma once

#include "router/router.h"

// For the main thread. A failure changes nothing; it is logged, and sets reload_failed.
void reload_run(struct router *router);
