// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Hits, misses, sets and deletes by prefix and by client, for `memlane top` and `audit`. They are
// an object with a `total`, and with the rows `prefixes`, `clients` and `deleters`. A deleter is a
// client together with a prefix.

#pragma once

#include "cli/stats.h"

// Each row has its figures in both forms.
enum request_measure {
	MEASURE_RATES, // of the last few seconds
	MEASURE_COUNTS, // since the server's start or `stats reset`
};

// Makes them the member `requests` of `answer`. What the server does not show has no rows.
int requests_read(struct remote *remote, json_t *answer, struct error *error);

// The sum of the members `requests` of `parts`.
json_t *requests_sum(const json_t *parts);

// Gives each row its hit ratio, and keeps the `count` most notable rows of each kind.
void requests_finish(json_t *requests, enum request_measure measure, size_t count);

void requests_describe(struct buffer *text, const json_t *requests, enum request_measure measure);
