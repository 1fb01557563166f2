// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A view of `memlane top` as text, 80 columns wide but for long names and keys.

#pragma once

#include "cli/stats.h"

// `name` is the server's, or the cluster file's.
void view_describe(struct buffer *text, const char *name, const json_t *view);
void cluster_view_describe(struct buffer *text, const char *name, const json_t *view);
