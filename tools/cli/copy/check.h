// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Compares the copies on the target with the source, whichever run made them, and removes those
// that are no longer right. That mends the copy after writes that went only to the source.

#pragma once

#include "cli/copy/job.h"

struct findings {
	uint64_t changed, gone; // copies that were removed, by what the source had
	struct key_list removed; // the keys that are worth copying again
};

// Zero `findings` first, and free its list afterwards.
int check_target(struct job *job, struct findings *findings, struct error *error);

// Removes the copies that no client has written since: those that this run made, or all.
int check_undo_run(struct job *job, struct error *error);
int check_undo_all(struct job *job, struct error *error);
