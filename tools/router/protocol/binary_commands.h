// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The binary protocol's commands, as requests to libmemlane.

#pragma once

#include "router/protocol/handler.h"

// Runs the request at the front of the input, or notes that it is not whole yet.
void binary_step(struct session *session);
