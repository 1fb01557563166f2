// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Turns a burst of Ethernet frames into replies. This is all that an lcore does between receiving
// and sending, and it knows nothing of DPDK. Any bytes may come in (invariant 5).

#pragma once

#include "udp/long_reply.h"

// What a responder keeps between the stages of one burst. NULL if memory is short. End it with
// free().
struct responder_memory *responder_memory_create(void);

// Each frame comes back either overwritten with its reply or with the length 0. The caller sends
// the replies, and counts each as answered or dropped; the others have been counted already. The
// caller is an online RCU reader.
void responder_serve(struct responder *responder, struct frame *frames, size_t count);
