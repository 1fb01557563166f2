// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/kafka/json_members.h"

static bool is_space(char byte) {
	return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static struct span skip_space(struct span text) {
	while (text.length > 0 && is_space(text.data[0]))
		text = span_skip(text, 1);
	return text;
}

static bool take_sign(struct cursor *text, char sign) {
	text->rest = skip_space(text->rest);
	bool is_there = text->rest.length > 0 && text->rest.data[0] == sign;
	text->rest = span_skip(text->rest, is_there);
	return is_there;
}

// The index past the string that starts at `start`. It is beyond the text if the string has no end.
static size_t end_of_string(struct span text, size_t start) {
	size_t i = start + 1;
	while (i < text.length && text.data[i] != '"')
		i += text.data[i] == '\\' ? 2 : 1;
	return i + 1;
}

// The same for an object or an array, in which only quotes and brackets matter.
static size_t end_of_nested(struct span text) {
	static const int8_t steps[UINT8_MAX + 1] = {['{'] = 1, ['['] = 1, ['}'] = -1, [']'] = -1};
	size_t i = 1;
	int64_t depth = 1;
	while (depth > 0 && i < text.length) {
		depth += steps[(uint8_t)text.data[i]];
		i = text.data[i] == '"' ? end_of_string(text, i) : i + 1;
	}
	return i + (depth > 0);
}

static struct span take_value(struct cursor *cursor) {
	struct span text = cursor->rest = skip_space(cursor->rest);
	if (span_starts_with(text, SPAN("\"")))
		return cursor_take(cursor, end_of_string(text, 0));
	if (span_starts_with(text, SPAN("{")) || span_starts_with(text, SPAN("[")))
		return cursor_take(cursor, end_of_nested(text));
	size_t length = 0;
	while (length < text.length && text.data[length] != ',' && text.data[length] != '}' &&
	       !is_space(text.data[length]))
		length++;
	cursor->overrun |= length == 0;
	return cursor_take(cursor, length);
}

struct cursor json_members_of(struct span object) {
	struct cursor members = cursor_over(object.data != NULL ? object : SPAN(""));
	members.overrun = !take_sign(&members, '{');
	return members;
}

bool json_take_member(struct cursor *members, struct span *name, struct span *value) {
	if (members->overrun || take_sign(members, '}'))
		return false;
	struct span quoted = take_value(members);
	members->overrun |= quoted.length < 2 || quoted.data[0] != '"' || !take_sign(members, ':');
	*value = take_value(members);
	take_sign(members, ',');
	if (!members->overrun)
		*name = (struct span){quoted.data + 1, quoted.length - 2};
	return !members->overrun;
}
