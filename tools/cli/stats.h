// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A server's statistics as JSON.

#pragma once

#include "common/net/remote.h"

#include <jansson.h>

// "STAT 3:key k" becomes a field of the third object in the array `rows_name`, "STAT total:items 5"
// one of the object "total", and a plain name one of the whole. An object's name may have colons,
// as HOST:PORT does, and it may have rows of its own, as in "sets:3:key". Every string is printable
// ASCII.
struct stats_group {
	const char *name;
	const char *rows_name;
	const char *text_field; // the one that stays a string even if it looks like a number
};

// Adds the server's reply to the object `report`. -EREMOTEIO if the server refuses.
int stats_group_read(const struct stats_group *group, struct remote *remote, json_t *report,
		     struct error *error);

// A string with \xNN for each byte that is not printable ASCII.
json_t *escaped_string(struct span bytes);
// A number if the text is one, or else such a string.
json_t *stat_value_of(struct span text);

// These give 0 and "" for a field that is absent.
double field_number(const json_t *object, const char *name);
const char *field_text(const json_t *object, const char *name);
