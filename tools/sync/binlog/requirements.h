// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Under some server settings and table definitions the binary log leaves changes out, and caches
// would go stale without any sign. This looks for those, and for grants that are missing.

#pragma once

#include "sync/core/findings.h"
#include "sync/core/settings.h"

int requirements_check(const struct sync_settings *settings, struct findings *findings,
		       struct error *error);
