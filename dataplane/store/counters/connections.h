// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the control plane's connections count.

#pragma once

#define CONNECTION_COUNTERS(X) X(total_connections, "connections accepted")
