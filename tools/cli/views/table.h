// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Rows of JSON figures as a table of text.

#pragma once

#include "cli/stats.h"

enum style {
	STYLE_TEXT,
	STYLE_WHOLE,
	STYLE_AMOUNT, // 12.3k
	STYLE_BYTES, // 12.3M, in powers of 1024
	STYLE_SHARE,
	STYLE_GOOD_IF_TRUE, // yes or NO
	STYLE_BAD_IF_TRUE, // YES or no
};

// A table's columns end with an empty one.
struct column {
	const char *title;
	const char *field;
	enum style style;
	int width; // the least; negative to align left
};

struct cell {
	char text[1024]; // enough for a key with every byte escaped
};

// It is "-" for a field that is absent or null.
struct cell cell_of(const json_t *object, const char *field, enum style style);

// Appends the table, after an empty line, or nothing if there are no rows. A column of texts that
// no row has is left out.
void describe_table(struct buffer *text, const struct column *columns, const json_t *rows);
// The same, for one row.
void describe_figures(struct buffer *text, const struct column *columns, const json_t *row);
// The same, for the entries of a survey and their `total`, followed by the entries' errors. A
// server's figures are the member `member` of its entry, or the entry itself if that is NULL.
void describe_servers(struct buffer *text, const struct column *columns, const json_t *entries,
		      const char *member, const json_t *total);
