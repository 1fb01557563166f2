// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/stats.h"

#include <ctype.h>
#include <stdio.h>

double field_number(const json_t *object, const char *name) {
	return json_number_value(json_object_get(object, name));
}

const char *field_text(const json_t *object, const char *name) {
	const char *text = json_string_value(json_object_get(object, name));
	return text != NULL ? text : "";
}

json_t *escaped_string(struct span bytes) {
	struct buffer escaped = buffer_growing(SIZE_MAX);
	buffer_append_escaped(&escaped, bytes);
	json_t *string = json_stringn(escaped.length > 0 ? escaped.data : "", escaped.length);
	buffer_free(&escaped);
	return string;
}

json_t *stat_value_of(struct span text) {
	json_t *value = json_loadb(text.data, text.length, JSON_DECODE_ANY, NULL);
	if (json_is_number(value))
		return value;
	json_decref(value);
	// memlane escapes keys itself, but what reaches a terminal should not depend on the server.
	return escaped_string(text);
}

// The member of that name, which `make` makes on first use.
static json_t *member_of(json_t *object, struct span name, json_t *(*make)(void)) {
	if (json_object_getn(object, name.data, name.length) == NULL)
		json_object_setn_new(object, name.data, name.length, make());
	return json_object_getn(object, name.data, name.length);
}

// Takes what follows the last colon off `text`, with that colon. Without one it takes all.
static struct span take_last_part(struct span *text) {
	const char *colon = memrchr(text->data, ':', text->length);
	size_t kept_bytes = colon != NULL ? (size_t)(colon - text->data) : 0;
	struct span part = span_skip(*text, kept_bytes + (colon != NULL));
	text->length = kept_bytes;
	return part;
}

// The object that "SCOPE:" names. NULL for a row that is out of order.
static json_t *scope_object(const struct stats_group *group, json_t *report, struct span scope) {
	struct span outer = scope;
	uint64_t number;
	if (group->rows_name == NULL || !span_to_unsigned(take_last_part(&outer), &number))
		return member_of(report, scope, json_object);
	json_t *owner = outer.length > 0 ? member_of(report, outer, json_object) : report;
	json_t *rows = member_of(owner, span_of(group->rows_name), json_array);
	if (number == json_array_size(rows) + 1)
		json_array_append_new(rows, json_object());
	return json_array_get(rows, number - 1);
}

static bool is_printable(struct span text) {
	for (size_t i = 0; i < text.length; i++)
		if (!isgraph((unsigned char)text.data[i]))
			return false;
	return true;
}

static void add_stat(const struct stats_group *group, json_t *report, struct span name,
		     struct span value) {
	struct span scope = name;
	name = take_last_part(&scope);
	json_t *object = scope.length > 0 ? scope_object(group, report, scope) : report;
	bool is_text = span_equal(name, span_of(group->text_field));
	json_object_setn_new(object, name.data, name.length,
			     is_text ? escaped_string(value) : stat_value_of(value));
}

int stats_group_read(const struct stats_group *group, struct remote *remote, json_t *report,
		     struct error *error) {
	char request[32];
	snprintf(request, sizeof(request), "stats %s\r\n", group->name);
	int status = remote_send(remote, span_of(request), error);
	if (status < 0)
		return status;
	if (group->rows_name != NULL)
		json_object_set_new(report, group->rows_name, json_array());
	struct span name, value;
	while ((status = remote_read_stat(remote, &name, &value, error)) > 0)
		if (is_printable(name))
			add_stat(group, report, name, value);
	return status;
}
