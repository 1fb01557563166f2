// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the control plane's commands count.

#pragma once

#define COMMAND_COUNTERS(X) X(cmd_set, "storage commands")
