// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The two operations on spans that sync's parsers share.

#pragma once

#include "common/base/span.h"

static inline bool text_equal_caseless(struct span left, struct span right) {
	return left.length == right.length &&
	       (left.length == 0 || strncasecmp(left.data, right.data, left.length) == 0);
}

// Takes the text before the first `separator`, or all of it if there is none. The separator is
// dropped.
static inline struct span text_take_until(struct span *text, struct span separator) {
	const char *found = memmem(text->data, text->length, separator.data, separator.length);
	struct span taken = {text->data, found ? (size_t)(found - text->data) : text->length};
	*text = span_skip(*text, taken.length + (found ? separator.length : 0));
	return taken;
}
