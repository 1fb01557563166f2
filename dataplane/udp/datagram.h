// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Runs the commands in one datagram as an lcore may: without a lock or a write (invariant 3).

#pragma once

#include "store/reader.h"
#include "udp/gate.h"

// Fills the empty `reply`. False if the datagram needs the control plane, which runs it afresh.
bool datagram_answer(struct reader *reader, const struct udp_gate *gate, struct span body,
		     struct buffer *reply);
