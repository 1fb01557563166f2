// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The router's sessions, which turn a client's requests into libmemlane's and its results into
// replies.
//
// A connection has one batch under way at a time, for a run of requests of one kind at the front of
// its input. Those are parsed twice: once to add them to the batch, and when that has ended, again
// to write the replies. So nothing is kept for each request, replies are in order, and a connection
// reads its own writes. libmemlane joins the gets of all the batches that a worker starts in one
// pass.

#pragma once

#include "common/server/session_kind.h"
#include "router/protocol/service.h"

// Its service is a struct router_service.
extern const struct session_kind router_session_kind;
