// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Runs the commands in one datagram as an lcore may: without a lock or a write (invariant 3).

#pragma once

#include "common/net/acl.h"
#include "common/store/reader.h"

// Fills the empty `reply`. False if the datagram needs the control plane, which runs it afresh.
bool datagram_answer(struct reader *reader, const struct udp_acl *acl, struct span body,
		     struct buffer *reply);
