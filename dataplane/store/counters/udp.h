// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What becomes of packets and datagrams. Lcores write these into the store, so a row's position
// is part of the format: add rows at the end.

#pragma once

#define UDP_COUNTERS(X) X(udp_requests, "datagrams received")
