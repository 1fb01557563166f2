// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Text with ${column} in it, from which a row's keys and its value are made.

#pragma once

#include "common/base/buffer.h"
#include "common/base/error.h"

#define TEMPLATE_PART_LIMIT 64
#define COLUMN_SET_LIMIT 64

// The columns that a rule's templates name. A row is an array of spans in this order, in which
// SQL's NULL has no `data`.
struct column_set {
	size_t count;
	struct span names[COLUMN_SET_LIMIT];
};

// The column's place in the set, in either letter case, or -1.
int column_set_find(const struct column_set *columns, struct span name);
// The same, but adds a column that is new.
int column_set_add(struct column_set *columns, struct span name, struct error *error);

struct template {
	size_t part_count;
	struct template_part {
		struct span literal;
		int column; // comes after the literal; -1 for none
		bool as_json;
	} parts[TEMPLATE_PART_LIMIT];
};

// The template points into `text`.
int template_compile(struct template *template, const char *text, struct column_set *columns,
		     struct error *error);

// False if a column is NULL, for then the row has no such key. With `escape`, the spaces, control
// bytes and percent signs in columns become %XX.
bool template_append_key(const struct template *template, const struct span *row, bool escape,
			 struct buffer *key);

void template_append_value(const struct template *template, const struct span *row,
			   struct buffer *value);
