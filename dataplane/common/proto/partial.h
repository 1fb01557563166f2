// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The reply to a request that is past a limit on UDP.
//
// PHP's memcache extension, the one stock client that reads over UDP, takes an error in the reply
// to a get for a dead server, and then drops its writes to that server. Nothing makes it ask again
// over TCP. So a get is answered with a few values that fit, and with the line END_PARTIAL. PHP
// reads only its first three letters, and has a miss for the other keys. A client that reads the
// whole word learns to use TCP.

#pragma once

#include "common/base/buffer.h"
#include "common/proto/reply.h"

struct partial_limits {
	size_t reply_bytes;
	size_t keys;
	const char *advice; // for the last line
};

// Fills the empty `reply`. A request that is not a lone get or gets in text draws an error.
// It counts no hit or miss, since the attempt at a whole reply may have.
void partial_answer(struct reader *reader, struct span body, struct partial_limits limits,
		    struct buffer *reply);
