// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Looks for the settings, grants and table definitions that logical replication needs. PostgreSQL
// does not log a change of definition, so this also gives each table a state that shows one.

#pragma once

#include "sync/core/findings.h"
#include "sync/core/settings.h"

int postgresql_check(const struct sync_settings *settings, struct findings *findings,
		     struct error *error);
