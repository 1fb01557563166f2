// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Descriptors that the supervisor keeps open for this program's next run: systemd's file descriptor
// store, which `memlane up` provides too. Each has a name, which several may share.

#pragma once

#include <stdbool.h>
#include <stddef.h>

// Whether the supervisor has a store. It says so with FDSTORE in the environment.
bool fd_store_exists(void);

// Makes these the store's only descriptors of that name, and waits until the supervisor has
// done so.
void fd_store_replace(const char *name, const int *descriptors, size_t count);

// The inherited descriptor of that name at this position among them, or -1. It belongs to this
// module, so duplicate it to keep it.
int fd_store_find(const char *name, size_t position);
// Lets go of what an inherited descriptor refers to. Its number stays taken.
void fd_store_forget(int descriptor);
// After this, fd_store_find() finds nothing.
void fd_store_close_inherited(void);
