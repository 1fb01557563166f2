// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The meta commands. One that says no more than a get, a set, an add or a delete becomes that
// request, and so has UDP, replicas, the gutter and leases. Any other is passed on to the key's
// server.

#pragma once

#include "router/protocol/handler.h"

// For mg, ms, md, ma and me.
void meta_run(struct session *session, const struct request *line);
