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

static struct span take_value(struct cursor *cursor) {
	struct span text = cursor->rest = skip_space(cursor->rest);
	size_t i = 0, depth = 0;
	while (i < text.length) {
		char byte = text.data[i];
		if (depth == 0 &&
		    (byte == ',' || byte == ':' || byte == '}' || byte == ']' || is_space(byte)))
			break;
		depth += byte == '{' || byte == '[';
		depth -= byte == '}' || byte == ']';
		i = byte == '"' ? end_of_string(text, i) : i + 1;
	}
	cursor->overrun |= i == 0 || depth > 0;
	return cursor_take(cursor, i);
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

struct span json_find_member(struct span object, struct span name) {
	struct cursor members = json_members_of(object);
	for (struct span found, value; json_take_member(&members, &found, &value);)
		if (span_equal(found, name))
			return value;
	return (struct span){0};
}
