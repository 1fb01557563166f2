// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A directive is what an application writes into the log in order to name keys itself: a comment
// such as /* memlane:delete KEY... */, or a message of PostgreSQL's.

#pragma once

#include "sync/core/change.h"

#define DIRECTIVE_PREFIX SPAN("memlane:")

// Takes the next word off a directive. Any white space separates words.
struct span directive_take_word(struct span *directive);

// Collects the changes of `delete` or `marked`, and logs any other verb. `was_replicated` tells
// whether the commit reached this server from another.
void directive_collect(struct collector *collector, struct span verb, struct span keys,
		       bool was_replicated);
