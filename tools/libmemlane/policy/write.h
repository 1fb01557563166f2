// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The two halves of a write: write.c chooses its servers, and delivery.c gets it to them.

#pragma once

#include "libmemlane/policy/operation.h"

// A marker is not cleared late, since by then it may be another write's.
static inline bool leaves_old_value(const struct operation *operation) {
	enum memlane_verb verb = operation->request.verb;
	return operation->request.server == NULL && (verb == MEMLANE_SET || verb == MEMLANE_DELETE);
}

// Runs after each wave of answers. It starts another, or ends the operation.
void write_plan(struct operation *operation);

// `router` may be NULL.
void write_deliver(struct operation *operation, const struct endpoint *owner,
		   const struct endpoint *router, struct command command);
// True if this is the worst so far.
bool write_note_status(struct operation *operation, enum memlane_status status);
void write_undo_adds(struct operation *operation);
bool write_stores_nowhere(const struct operation *operation);
