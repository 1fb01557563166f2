// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The check of a reply to a get, for every transport.

#pragma once

#include "bench/dataset.h"

// A get, and how much of its reply has been seen.
struct query {
	uint32_t *numbers;
	uint16_t count;
	uint16_t passed; // keys that the reply has answered or left out
	uint16_t hits;
};

enum verdict {
	REPLY_RIGHT,
	REPLY_UNFINISHED, // right so far
	REPLY_REFUSED, // SERVER_ERROR
	REPLY_FOREIGN, // a whole value, but not one that was asked for
	REPLY_DAMAGED,
};

// Drops from the query any keys that the buffer has no room for.
void query_append(struct buffer *buffer, const struct dataset *dataset, struct query *query);

// Appends the line that comes before an entry's value.
void reply_append_header(struct buffer *buffer, const struct dataset *dataset, uint32_t number);

// Takes what is right from the front of `text`, in whole values, and a refusal likewise.
enum verdict reply_check(const struct dataset *dataset, struct query *query, struct span *text);
