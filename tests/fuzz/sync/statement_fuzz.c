// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// An SQL statement, read with backslash escapes and without.

#include "common/base/assertions.h"
#include "sync/binlog/statement.h"

#include <ctype.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_statement(struct statement statement) {
	const char *start = statement.text.data, *end = start + statement.text.length;
	statement_correct_escapes(&statement);
	statement_changes_rows(statement, SPAN("app"), SPAN("users"));
	for (struct span directive, word; statement_take_directive(&statement, &directive);) {
		ASSERT(memmem(directive.data, directive.length, "*/", 2) == NULL);
		while ((word = directive_take_word(&directive)).length > 0) {
			ASSERT(word.data > start && word.data + word.length <= end);
			start = word.data;
			for (size_t i = 0; i < word.length; i++)
				ASSERT(!isspace((unsigned char)word.data[i]));
		}
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	struct span text = {(const char *)data, size};
	read_statement((struct statement){text, SPAN("app"), true});
	read_statement((struct statement){text, SPAN(""), false});
	return 0;
}
