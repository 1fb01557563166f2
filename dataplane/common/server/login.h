// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The requests that a connection may make before it has logged in: a `set` whose value is
// "USER PASSWORD", or SASL PLAIN in the binary protocol. The replies are memcached's.

#pragma once

#include "common/config/serving_settings.h"
#include "common/server/session_kind.h"

// A longer request closes the connection, so a stranger cannot make us keep more.
#define LOGIN_LIMIT_BYTES (4 * KIBIBYTE)

struct login_step {
	enum session_status status; // SESSION_PAUSED once the request is whole
	size_t consumed_bytes;
	// With `is_attempt`, the request offers these, and login_answer() is to reply to it.
	bool is_attempt;
	struct span user, password;
};

// Reads the request at the front of `input`, and answers it unless it is an attempt.
struct login_step login_read(const struct serving_settings *settings, struct span input,
			     struct buffer *output);
void login_answer(struct span input, bool is_right, struct buffer *output);
