// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A row of Twitter's public cache traces (github.com/twitter/cache-trace).

#pragma once

#include "bench/pipeline.h"

// Returns 1 for a request, and 0 for a heading or an empty row. Times and TTLs are left out, since
// a replay does not keep the trace's pace.
int twitter_parse(struct span line, struct span prefix, struct step *step, struct error *error);
