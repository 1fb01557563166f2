// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// As much of SQL as it takes to find our comments, and to tell which tables a statement changes.

#pragma once

#include "common/base/span.h"

struct statement {
	struct span text;
	struct span schema; // the session's default
	bool backslash_escapes;
};

// The log does not always give a session's sql_mode. If the statement leaves a quote open under
// the one that was assumed, this turns to the other.
void statement_settle_escapes(struct statement *statement);

// Takes what follows "memlane:" in the next /* memlane:... */ off the front of the statement.
bool statement_take_directive(struct statement *statement, struct span *directive);

// Takes the next word off a directive, where any white space parts words.
struct span directive_take_word(struct span *directive);

// Whether the statement's first word is this one, in either letter case.
bool statement_begins_with(struct statement statement, const char *word);

// Whether running the statement can change or remove rows of the table. It errs toward yes.
bool statement_changes_rows(struct statement statement, struct span schema, struct span table);

static inline bool span_equal_caseless(struct span left, struct span right) {
	return left.length == right.length &&
	       (left.length == 0 || strncasecmp(left.data, right.data, left.length) == 0);
}
