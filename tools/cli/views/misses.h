// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Why reads miss, and how many would at other sizes, for `memlane top` and `audit`.

#pragma once

#include "cli/stats.h"

// Each of the general stats whose name begins so counts the misses of one cause.
#define MISS_PREFIX "miss_"

// Appends a line with the causes in `misses`, the greatest first, or nothing if none has a miss.
void misses_describe(struct buffer *text, const char *title, const json_t *misses);

// Makes `stats sizing` the member `sizing` of `answer`.
int sizing_read(struct remote *remote, json_t *answer, struct error *error);

// The estimate for those of `parts` whose member `sizing` has one, in the same form, with their
// number as `servers`. Each server weighs as much as it has gets.
json_t *sizing_sum(const json_t *parts);

void sizing_describe(struct buffer *text, const json_t *sizing);
