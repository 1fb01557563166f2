// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The most read, set and deleted keys, for `memlane top` and `hot`. They are an object with the
// rows `keys`, `sets` and `deletes`, and with the rate of all requests of each kind.

#pragma once

#include "cli/stats.h"

// Fills the object `hot`. -EREMOTEIO if the server refuses, which leaves it with no rows.
int hot_keys_read(struct remote *remote, json_t *hot, struct error *error);

// Merges such objects, each of which has its server's name as `server`. A row gets the name of the
// server where its key is hottest.
json_t *hot_keys_sum(const json_t *parts);

// Keeps the first `count` rows of each kind.
void hot_keys_keep(json_t *hot, size_t count);

// The arguments are the three kinds of rows.
void hot_keys_describe(struct buffer *text, const json_t *reads, const json_t *sets,
		       const json_t *deletes);
