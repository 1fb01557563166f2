// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Requests for one item, and the mark by which a copy is known.
//
// A copy is stored with a CAS of our choice, its mark, which any write replaces. The mark names the
// source server and the value. So the target itself tells any run, also after a kill, which of its
// values are copies that no client has written since, and what they were copied from.

#pragma once

#include "cli/copy/job.h"

// Whether meta commands can spell the key.
bool item_key_fits(struct span key);

// Adds the start of a meta command to the peer's output, up to its flags. `ms` has a `value`.
void item_put_command(struct peer *peer, const char *name, struct span key,
		      const struct span *value);

// Asks for all that item_receive() gives. The server does not count it as a use.
void item_ask(struct peer *peer, struct span key);
// Returns 1 for a value, 0 for none, or a negative errno. A lease or a stale value is none.
// -EREMOTEIO is an error for this key alone.
int item_receive(struct peer *peer, struct span key, struct parsed_reply *reply,
		 struct error *error);
// Call it when the batch's replies are all in, and before any others are asked for.
int items_finish(struct side *side, struct error *error);

uint64_t item_mark(const struct peer *source, const struct parsed_reply *item);
bool mark_is_from(uint64_t cas, const struct peer *source);
