// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Under some server settings and table definitions the binary log leaves changes out, and caches
// would go stale without any sign. The daemon looks for those each time it connects.

#pragma once

#include "sync/mariadb/database.h"

// -EINVAL, with the remedy in `error`, if it finds one.
int requirements_check(struct database *database, const struct sync_settings *settings,
		       struct error *error);
