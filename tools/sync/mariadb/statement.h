// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// As much of SQL as it takes to find the /* memlane:... */ comments, which are called directives
// here, and to tell which tables a statement changes. It takes any bytes, and never fails.

#pragma once

#include "common/base/span.h"

struct statement {
	struct span text;
	struct span schema; // the session's default
	bool backslash_escapes; // false under the sql_mode NO_BACKSLASH_ESCAPES
};

// The log does not always give a session's sql_mode, so `backslash_escapes` may be a guess. This
// reverses it if it leaves a quote open, since the server would not have run such a statement.
void statement_correct_escapes(struct statement *statement);

// Takes the text up to the end of the next directive, and gives what follows its "memlane:".
bool statement_take_directive(struct statement *statement, struct span *directive);

// Takes the next word off a directive. Any white space separates words.
struct span directive_take_word(struct span *directive);

// Whether the statement's first word is this one, in either letter case.
bool statement_begins_with(struct statement statement, const char *word);

// Whether running the statement can change or remove rows of the table. In doubt it says yes,
// which costs a flush, where a wrong no would leave stale values.
bool statement_changes_rows(struct statement statement, struct span schema, struct span table);
