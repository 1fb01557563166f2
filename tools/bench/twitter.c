// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/twitter.h"

#include "common/store/bounds.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define BYTE_ORDER_MARK SPAN("\xef\xbb\xbf")
#define SHOWN_BYTES 40

enum column {
	TIME,
	KEY,
	KEY_SIZE,
	VALUE_SIZE,
	CLIENT,
	OPERATION,
	TTL,
	COLUMN_COUNT
};

// Every kind of write becomes a set: what matters here is the room that it takes.
static const struct operation {
	const char *name;
	enum action action;
} operations[] = {
	{"get", ACTION_LOOK_ASIDE}, {"gets", ACTION_LOOK_ASIDE}, {"set", ACTION_WRITE},
	{"add", ACTION_WRITE},      {"replace", ACTION_WRITE},   {"cas", ACTION_WRITE},
	{"append", ACTION_WRITE},   {"prepend", ACTION_WRITE},   {"incr", ACTION_WRITE},
	{"decr", ACTION_WRITE},     {"delete", ACTION_DELETE},
};

static bool is_wrapping(char byte) {
	return isspace((unsigned char)byte) || byte == '"';
}

static struct span trim(struct span text) {
	while (text.length > 0 && is_wrapping(text.data[0]))
		text = span_skip(text, 1);
	while (text.length > 0 && is_wrapping(text.data[text.length - 1]))
		text.length--;
	return text;
}

// Spreadsheets add empty columns and rows.
static struct span trim_row(struct span line) {
	if (span_starts_with(line, BYTE_ORDER_MARK))
		line = span_skip(line, BYTE_ORDER_MARK.length);
	for (line = trim(line); line.length > 0 && line.data[line.length - 1] == ',';)
		line = trim((struct span){line.data, line.length - 1});
	return line;
}

// Keys hold commas unquoted, so the columns after the key are counted from the right.
static bool split(struct span line, struct span columns[COLUMN_COUNT]) {
	for (int column = TTL; column >= KEY; column--) {
		const char *comma = column > KEY ? memrchr(line.data, ',', line.length)
						 : memchr(line.data, ',', line.length);
		if (comma == NULL)
			return false;
		size_t before = (size_t)(comma - line.data);
		columns[column] = trim(span_skip(line, before + 1));
		line.length = before;
	}
	columns[TIME] = trim(line);
	return true;
}

static int refuse(const char *what, struct span text, struct error *error) {
	text.length = MIN(text.length, SHOWN_BYTES);
	return error_set(error, -EINVAL,
			 "'%.*s' is not %s; the columns, between commas, are time, key, key size, "
			 "value size, client, operation and TTL",
			 SPAN_FORMAT(text), what);
}

static const struct operation *find_operation(struct span name) {
	for (size_t i = 0; i < ARRAY_LENGTH(operations); i++)
		if (name.length == strlen(operations[i].name) &&
		    strncasecmp(name.data, operations[i].name, name.length) == 0)
			return &operations[i];
	return NULL;
}

static bool is_heading(const struct span columns[COLUMN_COUNT]) {
	struct span key = columns[KEY_SIZE], value = columns[VALUE_SIZE];
	return key.length > 3 && strncasecmp(key.data, "key", 3) == 0 && value.length > 3 &&
	       strncasecmp(value.data, "val", 3) == 0;
}

int twitter_parse(struct span line, struct span prefix, struct step *step, struct error *error) {
	struct span columns[COLUMN_COUNT];
	line = trim_row(line);
	if (line.length == 0)
		return 0;
	if (!split(line, columns))
		return refuse("a row", line, error);
	if (is_heading(columns))
		return 0;
	if (columns[KEY].length == 0 || memchr(columns[KEY].data, '\r', columns[KEY].length))
		return refuse("a key", columns[KEY], error);
	uint64_t key_bytes, value_bytes;
	const struct operation *operation = find_operation(columns[OPERATION]);
	if (operation == NULL)
		return refuse("an operation", columns[OPERATION], error);
	if (!span_to_unsigned(columns[KEY_SIZE], &key_bytes))
		return refuse("a key size", columns[KEY_SIZE], error);
	if (!span_to_unsigned(columns[VALUE_SIZE], &value_bytes) || value_bytes > VALUE_LIMIT_BYTES)
		return refuse("a value size of up to 128 MB", columns[VALUE_SIZE], error);
	// One number must always spell one key, so the size is part of what names it.
	uint64_t number = XXH3_64bits_withSeed(columns[KEY].data, columns[KEY].length, key_bytes);
	key_bytes = MIN(MAX(key_bytes, prefix.length + KEY_DIGITS + KEY_DIGITS), KEY_LIMIT_BYTES);
	*step = (struct step){operation->action,
			      .entry = {number, (uint32_t)key_bytes, (uint32_t)value_bytes}};
	// A read with no value size missed in the recorded cache too, and has nothing to fill with.
	if (step->action == ACTION_LOOK_ASIDE && value_bytes == 0)
		step->action = ACTION_READ;
	return 1;
}
