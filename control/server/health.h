// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A server is healthy when every queue is polled and answers a get, every port is in order, and a
// value can be written and read back.

#pragma once

#include "server/server.h"

// Appends a line for each fault, and returns true if there is none. The thread is offline.
bool health_check(const struct server_thread *thread, struct buffer *faults);
