// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane top` takes samples of a server's stats, makes a view of each two, and shows the view.

#pragma once

#include "cli/group.h"

// An object with a member for each group of stats, and the time.
int top_take_sample(const char *server, json_t **sample, struct error *error);

// What --json prints. docs/monitoring.md describes it.
json_t *top_make_view(const json_t *before, const json_t *after);

void top_describe(const char *server, const json_t *view, struct buffer *text);
