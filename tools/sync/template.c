// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/template.h"

#include <errno.h>

int column_set_find(const struct column_set *columns, struct span name) {
	for (size_t i = 0; i < columns->count; i++)
		if (columns->names[i].length == name.length &&
		    strncasecmp(columns->names[i].data, name.data, name.length) == 0)
			return (int)i;
	return -1;
}

int column_set_add(struct column_set *columns, struct span name, struct error *error) {
	int place = column_set_find(columns, name);
	if (place >= 0)
		return place;
	if (columns->count == COLUMN_SET_LIMIT)
		return error_set(error, -E2BIG, "a rule can name %d columns at most",
				 COLUMN_SET_LIMIT);
	columns->names[columns->count] = name;
	return (int)columns->count++;
}

// Reads ${NAME} or ${NAME:json}, and returns its length.
static int compile_column(struct template_part *part, const char *text, struct column_set *columns,
			  struct error *error) {
	struct span name = {text + 2, text[1] == '{' ? strcspn(text + 2, ":}") : 0};
	const char *rest = name.length > 0 ? name.data + name.length : "";
	part->as_json = strncasecmp(rest, ":json}", 6) == 0;
	if (*rest != '}' && !part->as_json)
		return error_set(error, -EINVAL,
				 "expected ${COLUMN}, ${COLUMN:json} or $$ at '%.40s'", text);
	part->column = column_set_add(columns, name, error);
	return part->column < 0 ? part->column : (int)(strchr(rest, '}') + 1 - text);
}

int template_compile(struct template *template, const char *text, struct column_set *columns,
		     struct error *error) {
	for (template->part_count = 0; *text != '\0';) {
		if (template->part_count == TEMPLATE_PART_LIMIT)
			return error_set(error, -E2BIG, "a template can have %d parts at most",
					 TEMPLATE_PART_LIMIT);
		struct template_part *part = &template->parts[template->part_count++];
		*part = (struct template_part){.literal = {text, strcspn(text, "$")}, .column = -1};
		text += part->literal.length;
		if (strncmp(text, "$$", 2) == 0) {
			part->literal.length++;
			text += 2;
		} else if (*text == '$') {
			int length = compile_column(part, text, columns, error);
			if (length < 0)
				return length;
			text += length;
		}
	}
	return 0;
}

static void append_percent_escaped(struct buffer *key, struct span text) {
	for (size_t i = 0; i < text.length && !key->overflowed; i++) {
		unsigned char byte = (unsigned char)text.data[i];
		if (byte <= ' ' || byte == 0x7f || byte == '%')
			buffer_append_format(key, "%%%02X", byte);
		else
			buffer_append(key, (struct span){&text.data[i], 1});
	}
}

bool template_append_key(const struct template *template, const struct span *row, bool escape,
			 struct buffer *key) {
	for (size_t i = 0; i < template->part_count; i++) {
		const struct template_part *part = &template->parts[i];
		buffer_append(key, part->literal);
		if (part->column < 0)
			continue;
		if (row[part->column].data == NULL)
			return false;
		(escape ? append_percent_escaped : buffer_append)(key, row[part->column]);
	}
	return true;
}

// By hand, since jansson refuses a column that is not UTF-8.
static void append_json(struct buffer *value, struct span text) {
	if (text.data == NULL) {
		buffer_append(value, SPAN("null"));
		return;
	}
	buffer_append(value, SPAN("\""));
	for (size_t i = 0; i < text.length; i++) {
		unsigned char byte = (unsigned char)text.data[i];
		if (byte == '"' || byte == '\\')
			buffer_append(value, SPAN("\\"));
		if (byte < ' ')
			buffer_append_format(value, "\\u%04x", byte);
		else
			buffer_append(value, (struct span){&text.data[i], 1});
	}
	buffer_append(value, SPAN("\""));
}

void template_append_value(const struct template *template, const struct span *row,
			   struct buffer *value) {
	for (size_t i = 0; i < template->part_count; i++) {
		const struct template_part *part = &template->parts[i];
		buffer_append(value, part->literal);
		if (part->column >= 0)
			(part->as_json ? append_json : buffer_append)(value, row[part->column]);
	}
}
