// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The page that Prometheus reads.

#pragma once

#include "sync/delivery/verify.h"

// A metrics_page_printer, whose context is the struct verifier.
bool metrics_print(void *context, struct buffer *page);
