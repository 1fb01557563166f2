// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Opening a port takes root, but serving takes no privilege. Since the workers parse bytes from the
// network, the data plane gives up all that it has before they start.

#pragma once

#include "common/store/store.h"

// Gives root's id if `name` is NULL.
int privileges_find_user(const char *name, uid_t *user_id, struct error *error);

// Becomes the store's owner, so as to be able to open its successor, and gives up every capability
// in every thread. Call it once the ports are open and before the workers start.
int privileges_drop(const struct store *store, struct error *error);
