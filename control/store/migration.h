// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Bringing a store of an earlier format up to this one, in place.

#pragma once

#include "common/store/store.h"

// It touches no item and no bucket, so it takes milliseconds at any size, and the next start
// finishes it after a kill. It does nothing to a store of this format.
int store_migrate(struct store *store, const char *path, struct error *error);

// Whether the store, of any format, has to be checked and rebuilt before it is served.
bool store_is_suspect(const struct store *store);
