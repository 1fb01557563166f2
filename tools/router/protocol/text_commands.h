// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The text protocol's commands, as requests to libmemlane.

#pragma once

#include "router/protocol/handler.h"

// Runs the request or the multiget's key at the front of the input, or notes that it is not whole
// yet.
void text_step(struct session *session);
