// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/stats.h"

#include "cli/commands.h"
#include "cli/output.h"

#include <ctype.h>
#include <errno.h>

double field_number(const json_t *object, const char *name) {
	return json_number_value(json_object_get(object, name));
}

const char *field_text(const json_t *object, const char *name) {
	const char *text = json_string_value(json_object_get(object, name));
	return text != NULL ? text : "";
}

// memlane escapes keys itself, but what reaches a terminal should not depend on the server.
static json_t *value_of(struct span text, bool is_text) {
	json_t *value = is_text ? NULL : json_loadb(text.data, text.length, JSON_DECODE_ANY, NULL);
	if (json_is_number(value))
		return value;
	json_decref(value);
	struct buffer escaped = buffer_growing(SIZE_MAX);
	buffer_append_escaped(&escaped, text);
	value = json_stringn(escaped.length > 0 ? escaped.data : "", escaped.length);
	buffer_free(&escaped);
	return value;
}

// The object that "SCOPE:" names, made on first use. NULL for a row that is out of order.
static json_t *scope_object(json_t *report, json_t *rows, struct span scope) {
	uint64_t number;
	if (rows != NULL && span_to_unsigned(scope, &number)) {
		if (number == json_array_size(rows) + 1)
			json_array_append_new(rows, json_object());
		return json_array_get(rows, number - 1);
	}
	if (json_object_getn(report, scope.data, scope.length) == NULL)
		json_object_setn_new(report, scope.data, scope.length, json_object());
	return json_object_getn(report, scope.data, scope.length);
}

static bool is_printable(struct span text) {
	for (size_t i = 0; i < text.length; i++)
		if (!isgraph((unsigned char)text.data[i]))
			return false;
	return true;
}

static void add_stat(const struct stats_group *group, json_t *report, struct span name,
		     struct span value) {
	json_t *object = report;
	const char *colon = memrchr(name.data, ':', name.length);
	if (colon != NULL) {
		struct span scope = {name.data, (size_t)(colon - name.data)};
		json_t *rows = group->rows_name ? json_object_get(report, group->rows_name) : NULL;
		object = scope_object(report, rows, scope);
		name = span_skip(name, scope.length + 1);
	}
	json_object_setn_new(object, name.data, name.length,
			     value_of(value, span_equal(name, span_of(group->text_field))));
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

// `group` is NULL for the general statistics.
static int print_stats(struct remote *remote, const char *group, struct error *error) {
	struct buffer request = buffer_growing(SIZE_MAX);
	buffer_append_format(&request, "stats%s%s\r\n", group ? " " : "", group ? group : "");
	int status = remote_flush(remote, &request, error);
	buffer_free(&request);
	if (status < 0)
		return status;
	if (group != NULL && strcmp(group, "reset") == 0) {
		struct span line;
		status = remote_read_line(remote, &line, error);
		return status < 0 || span_equal(line, SPAN("RESET"))
			       ? status
			       : remote_refuse_line(remote, line, error);
	}
	struct span name, value;
	while ((status = remote_read_stat(remote, &name, &value, error)) > 0) {
		output_bytes(name);
		putchar(' ');
		output_bytes(value);
		putchar('\n');
	}
	if (status != -EREMOTEIO || group == NULL)
		return status;
	struct error refusal = *error;
	return error_set(
		error, status,
		"%s; it shows no group '%s'. Try settings, items, slabs, or no group at all",
		refusal.text, group);
}

struct stats_settings {
	const char *server;
};

static int run(int argc, char **argv, struct error *error) {
	static const struct option_row rows[] = {REMOTE_SERVER_OPTION(struct stats_settings)};
	static const struct option_table table = {
		"memlane stats", "[GROUP]",
		"Print a line 'NAME VALUE' for each statistic, or for those of a group\n"
		"such as settings, items or slabs.",
		rows, ARRAY_LENGTH(rows)};
	struct stats_settings settings = {0};
	options_set_defaults(&table, &settings);
	int first = options_parse(&table, &settings, argc, argv, error);
	if (first < 0)
		return first;
	if (argc - first > 1)
		return error_set(error, -EINVAL, "usage: memlane stats [OPTION]... [GROUP]");
	const char *group = first < argc ? argv[first] : NULL;
	// A group is one word, as a key is.
	int status = group != NULL ? remote_check_key(group, error) : 0;
	struct remote remote;
	if (status < 0 || (status = remote_open(&remote, settings.server, REMOTE_TCP, error)) < 0)
		return status;
	status = print_stats(&remote, group, error);
	remote_close(&remote);
	return status;
}

int stats_main(int argc, char **argv) {
	struct error error;
	return command_exit_status(run(argc, argv, &error), &error);
}
