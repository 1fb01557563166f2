// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// As much of SQL as it takes to find the /* memlane:... */ comments, which are directives,
// and to tell which tables a statement changes. It takes any bytes, and never fails.

#pragma once

#include "sync/core/directive.h"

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

// Whether the statement's first word is this one, in either letter case.
bool statement_begins_with(struct statement statement, const char *word);

// Its first word, such as TRUNCATE.
struct span statement_verb(struct statement statement);

// Whether running the statement can change the table's rows, or what SELECT shows of them. In doubt
// it says yes, which costs a flush, where a wrong no would leave stale values.
bool statement_changes_rows(struct statement statement, struct span schema, struct span table);
