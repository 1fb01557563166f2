// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What `memlane audit` and `memlane hot` share: each asks for one group of stats, and prints it for
// a person or as JSON.

#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

// The reply becomes an object. "STAT 3:key k" is a field of the third object in the array
// `rows_name`, "STAT total:items 5" one of the object "total", and a plain name one of the whole.
// Every string in it is printable ASCII.
struct insight_command {
	const char *name; // "memlane audit"
	const char *summary;
	const char *group;
	const char *rows_name;
	const char *text_field; // the one that stays a string even if it looks like a number
	void (*complete)(json_t *report); // sees every row, before any are cut; may be NULL
	void (*print)(const json_t *report);
};

int insight_command_main(const struct insight_command *command, int argc, char **argv);

// These give 0 and "" for a field that is absent.
double field_number(const json_t *object, const char *name);
const char *field_text(const json_t *object, const char *name);
