// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Arithmetic on JSON objects of figures, and on rows, which are arrays of such objects. What these
// functions return is the caller's to release. A NULL object or array counts as an empty one.

#pragma once

#include "cli/stats.h"

void set_real(json_t *object, const char *name, double value);
// The share is null if the whole is 0.
void set_share(json_t *object, const char *name, double part, double whole);
// `names` ends in NULL. Fields that the source lacks are left out.
json_t *copy_fields(const json_t *source, const char *const *names);
// The fields whose names begin with `prefix`, under the rest of their names.
json_t *fields_with_prefix(const json_t *source, const char *prefix);

// Adds each number of `part` to the field of the same name, and copies each text that `sum` lacks.
// The caller must then compute any ratio anew, from the sums.
void add_fields(json_t *sum, const json_t *part);
// The sum, in that way, of one member of each of `parts`.
json_t *sum_of_members(const json_t *parts, const char *member);
// That member of each of `parts` that has it.
json_t *members_of(const json_t *parts, const char *member);

// The rows that each of `parts` has as its `member`, with those of the same name added up. A row's
// name is the text of `name`, and of `second_name` unless that is NULL.
json_t *sum_of_rows(const json_t *parts, const char *member, const char *name,
		    const char *second_name);

typedef double row_weigher(const json_t *row, const void *context);
// A row_weigher whose context is the name of a field.
double weigh_by_field(const json_t *row, const void *name);
// Puts the heaviest row first, and drops those that weigh nothing.
void rows_rank(json_t *rows, row_weigher *weigh, const void *context);
// Removes the rows after the first `count`.
void rows_keep(json_t *rows, size_t count);

// The row's figure over the total's, or 0 if that is 0.
double share_of(const json_t *row, const json_t *total, const char *name);
