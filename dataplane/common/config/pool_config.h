// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The [pool NAME] sections of the configuration file.

#pragma once

#include "common/config/cache_settings.h"
#include "common/config/config.h"

#include <stdio.h>

// The name in a section such as [pool sessions], or NULL if the entry is in another kind.
const char *pool_config_name(const struct config_entry *entry);

// Fills the plan from the file. The settings' size must be final, since shares depend on it.
int pool_config_read(const struct config *config, struct cache_settings *settings,
		     struct error *error);

// Prints the plan as sections that pool_config_read() accepts.
void pool_config_print(const struct pool_plan *plan, FILE *stream);
