// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The get that an lcore sends to itself, for the health check. It never crosses the wire, so it
// shows that the lcore can answer, and not that the network delivers.

#pragma once

#include "udp/responder.h"

// Whether the responder answers a get, from the frame's headers to the store and back. The frame is
// built in `memory`, of FRAME_CAPACITY_BYTES. It is counted in `spare_lane`, which no report shows.
bool probe_get(const struct responder *responder, struct lane *spare_lane, char *memory);
