// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The configuration file as it last worked, kept in the supervisor's store of descriptors. A change
// that is waiting in the file then cannot keep a restart from serving.

#pragma once

#include <stdbool.h>

// A descriptor of the copy that this start must read in place of the file, or -1. It is -1 again
// after last_good_started().
int last_good_in_use(void);

// Takes a copy of a file that has just been read, since a start can last long enough for it to
// change. Returns a descriptor for last_good_started(), which may be -1. `path` may be NULL.
int last_good_copy(const char *path);
// Call it once the program is serving. It closes the copy, and all that the program has inherited.
void last_good_started(int copy);
void last_good_reloaded(const char *path);

// After a failed start, has the next one read an earlier copy. False if there is none left to try,
// and the next then reads the file again. A copy that may protect less than the file is not tried.
bool last_good_try_next(const char *path);
