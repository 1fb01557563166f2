// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Turns a column's value from its encoding in a row event into the text that SELECT gives. The two
// must agree, since keys and values come both from the log and from scans.

#pragma once

#include "sync/core/cursor.h"

struct column {
	struct span name;
	struct span labels; // of an ENUM: length-encoded texts
	int rule_index; // among the rule's columns, or -1; rows.c sets it
	uint8_t type; // enum enum_field_types
	bool is_unsigned;
	bool is_binary;
	uint8_t scale; // digits after the point
	uint16_t size; // the digits of a DECIMAL, the most bytes of a CHAR, or else the value's
		       // bytes
	uint8_t prefix_bytes; // of the length that comes before a text; 0 for other types
};

// Fills in a column from its type and its part of a table map's metadata. False if the type is
// unknown, for then no row of the table can be taken apart.
bool column_describe(struct column *column, uint8_t type, struct cursor *metadata);

// A table map lists signedness and character sets only for the columns that can have them.
bool column_has_sign(const struct column *column);
bool column_has_charset(const struct column *column, bool is_mysql);

// Takes a value off a row image, without the length before it.
struct span column_take(const struct column *column, struct cursor *row);

// Appends a value as SELECT gives it under time_zone '+00:00'. False if templates cannot use the
// column's type, or if an ENUM lacks the value's label.
bool column_append_text(const struct column *column, struct span value, struct buffer *text);
