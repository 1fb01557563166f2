// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The text protocol: runs the handler that a command's row in proto/command.h names.

#pragma once

#include "protocol/handler.h"

// Runs the request at the front of the input, or notes that it is not whole yet.
void text_step(struct session *session);

// Answers the next few keys of the session's multiget.
void multiget_step(struct session *session);

// Ends the multiget, and drops what is left of its line.
void multiget_end(struct session *session);
