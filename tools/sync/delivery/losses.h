// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Decides what to flush when changes are lost, and where: as little as covers the lost keys, at the
// servers that cannot be shown to have had them.

#pragma once

#include "sync/delivery/queues.h"

// At the servers that lack the commit, or at all if it is NULL.
int losses_flush(struct queues *queues, const struct loss *loss, const struct commit_id *commit,
		 struct error *error);

// For a log that no longer holds what follows `place`, as `error` says. Moves `place` on to the
// next server's position, or else to `fallback`, and flushes the servers that are short of that.
// If the log `is_another`, no saved position means anything in it.
int losses_skip_log(struct queues *queues, struct log_place *place, const struct position *fallback,
		    bool is_another, struct error *error);

// Flushes the keys of each rule whose changes are hidden, or were since the check before. Returns
// whether the next check must flush them again.
int losses_take_findings(struct queues *queues, const struct findings *findings,
			 struct error *error);
