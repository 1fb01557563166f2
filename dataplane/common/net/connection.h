// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The socket alone, for callers that do their own I/O on it. remote.c defines these.

#pragma once

#include "common/base/error.h"

#include <sys/socket.h>

// Returns a connected, blocking socket of `type` whose calls time out, or a negative errno.
int connection_open(const char *server, int type, struct error *error);

// Explains the errno of a failed call on such a socket, and returns it negated.
int connection_failed(const char *server, int type, int code, struct error *error);
