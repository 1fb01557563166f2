// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "insight/insight.h"

#include "base/log.h"
#include "memlane/commands.h"
#include "remote/remote.h"

#include <errno.h>
#include <stdio.h>

struct insight_settings {
	const char *server;
	bool json;
	uint64_t top;
};

static const struct option_row option_rows[] = {
	REMOTE_SERVER_OPTION(struct insight_settings),
	{"top", 'n', OPTION_NUMBER, offsetof(struct insight_settings, top), "COUNT", "20", 1, 100,
	 "the most rows to show"},
	{"json", 0, OPTION_FLAG, offsetof(struct insight_settings, json), .help = "print JSON"},
};

double field_number(const json_t *object, const char *name) {
	return json_number_value(json_object_get(object, name));
}

const char *field_text(const json_t *object, const char *name) {
	const char *text = json_string_value(json_object_get(object, name));
	return text != NULL ? text : "";
}

// The server escapes keys too, but what reaches a terminal should not rest on that.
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
	if (span_to_unsigned(scope, &number)) {
		if (number == json_array_size(rows) + 1)
			json_array_append_new(rows, json_object());
		return json_array_get(rows, number - 1);
	}
	if (json_object_getn(report, scope.data, scope.length) == NULL)
		json_object_setn_new(report, scope.data, scope.length, json_object());
	return json_object_getn(report, scope.data, scope.length);
}

static void add_stat(const struct insight_command *command, json_t *report, struct span name,
		     struct span value) {
	json_t *object = report;
	const char *colon = memchr(name.data, ':', name.length);
	if (colon != NULL) {
		struct span scope = {name.data, (size_t)(colon - name.data)};
		object = scope_object(report, json_object_get(report, command->rows_name), scope);
		name = span_skip(name, scope.length + 1);
	}
	json_object_setn_new(object, name.data, name.length,
			     value_of(value, span_equal(name, span_of(command->text_field))));
}

static int read_report(const struct insight_command *command, struct remote *remote, json_t *report,
		       struct error *error) {
	char request[32];
	snprintf(request, sizeof(request), "stats %s\r\n", command->group);
	int status = remote_send(remote, span_of(request), error);
	if (status < 0)
		return status;
	struct span name, value;
	while ((status = remote_read_stat(remote, &name, &value, error)) > 0)
		add_stat(command, report, name, value);
	if (status != -EREMOTEIO)
		return status;
	struct error refusal = *error;
	return error_set(error, status, "%s; `%s` needs a memlane server that allows dumps",
			 refusal.text, command->name);
}

static int fetch_report(const struct insight_command *command, const char *server, json_t *report,
			struct error *error) {
	struct remote remote;
	int status = remote_open(&remote, server, REMOTE_TCP, error);
	if (status < 0)
		return status;
	status = read_report(command, &remote, report, error);
	remote_close(&remote);
	return status;
}

// The rows that are cut still count, in "other", if the report has that.
static void keep_top_rows(json_t *rows, json_t *other, uint64_t top) {
	while (json_array_size(rows) > top) {
		const char *name;
		json_t *sum;
		json_object_foreach(other, name, sum) {
			json_t *part = json_object_get(json_array_get(rows, top), name);
			json_integer_set(sum, json_integer_value(sum) + json_integer_value(part));
		}
		json_array_remove(rows, top);
	}
}

static int print_report(const struct insight_command *command,
			const struct insight_settings *settings, json_t *report,
			struct error *error) {
	if (command->complete != NULL)
		command->complete(report);
	keep_top_rows(json_object_get(report, command->rows_name), json_object_get(report, "other"),
		      settings->top);
	if (settings->json) {
		json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
		putchar('\n');
	} else {
		command->print(report);
	}
	if (fflush(stdout) != 0 || ferror(stdout))
		return error_set(error, -errno, "cannot write the output: %s", strerror(errno));
	return 0;
}

int insight_command_main(const struct insight_command *command, int argc, char **argv) {
	struct option_table table = {command->name, NULL, command->summary, option_rows,
				     ARRAY_LENGTH(option_rows)};
	struct insight_settings settings = {0};
	struct error error;
	options_set_defaults(&table, &settings);
	json_t *report = json_pack("{s:[]}", command->rows_name);
	int status = options_parse(&table, &settings, argc, argv, &error);
	if (status >= 0)
		status = fetch_report(command, settings.server, report, &error);
	if (status >= 0)
		status = print_report(command, &settings, report, &error);
	json_decref(report);
	if (status < 0)
		log_error("%s", error.text);
	return status < 0 ? EXIT_USAGE : EXIT_SUCCESS;
}
