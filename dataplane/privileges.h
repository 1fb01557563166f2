// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#pragma once

#include "common/store/store.h"

// Root's id if `name` is NULL.
int privileges_find_user(const char *name, uid_t *user_id, struct error *error);

// Becomes the store's owner, so as to be able to open its successor, and gives up every capability
// in every thread. Call it once the port is open and before the lcores are launched.
int privileges_drop(const struct store *store, struct error *error);
