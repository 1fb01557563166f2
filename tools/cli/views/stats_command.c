// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane stats`: a group of statistics as the server gives them, or as each server of a cluster
// does, with their sums.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/views/figures.h"
#include "cli/views/survey.h"

#include <stdlib.h>

// In the other groups, the same name means another row or size class on each server, or a setting.
static const char *const groups_with_sums[] = {"", "pools", "udp", "sizes", NULL};

// Numbers that count nothing.
static const char *const stats_without_sum[] = {
	"pid",
	"uptime",
	"time",
	"version",
	"pointer_size",
	"hash_power_level",
	"udp_read_ratio",
	"time_since_server_cert_refresh",
	"ssl_cert_seconds_left",
	NULL,
};

static bool is_among(struct span name, const char *const *names) {
	while (*names != NULL && !span_equal(name, span_of(*names)))
		names++;
	return *names != NULL;
}

static int read_reset(struct remote *remote, struct error *error) {
	struct span line;
	int status = remote_read_line(remote, &line, error);
	return status < 0 || span_equal(line, SPAN("RESET"))
		       ? status
		       : remote_refuse_line(remote, line, error);
}

// The answer's `lines` are each "NAME VALUE", with the server's own bytes.
static int read_lines(struct remote *remote, json_t *answer, struct error *error) {
	json_t *lines = json_array();
	struct span name, value;
	int status;
	while ((status = remote_read_stat(remote, &name, &value, error)) > 0) {
		size_t length = (size_t)(value.data + value.length - name.data);
		json_array_append_new(lines, json_stringn_nocheck(name.data, length));
	}
	json_object_set_new(answer, "lines", lines);
	return status;
}

// The context is the group's name, which is empty for the general statistics.
static int read_stats(const void *context, struct remote *remote, json_t *answer,
		      struct error *error) {
	const char *group = context;
	struct buffer request = buffer_growing(SIZE_MAX);
	buffer_append_format(&request, "stats%s%s\r\n", group[0] != '\0' ? " " : "", group);
	int status = remote_flush(remote, &request, error);
	buffer_free(&request);
	if (status < 0)
		return status;
	if (strcmp(group, "reset") == 0)
		return read_reset(remote, error);
	status = read_lines(remote, answer, error);
	if (status != -EREMOTEIO || group[0] == '\0')
		return status;
	struct error refusal = *error;
	return error_set(
		error, status,
		"%s; it shows no group '%s'. Try settings, items, slabs, or no group at all",
		refusal.text, group);
}

static void add_to_sums(json_t *sums, struct span line) {
	struct span name = span_take_word(&line);
	json_t *value = stat_value_of(line), *shown_name = escaped_string(name);
	if (json_is_number(value) && !is_among(name, stats_without_sum)) {
		json_t *part = json_pack("{s:O}", json_string_value(shown_name), value);
		add_fields(sums, part);
		json_decref(part);
	}
	json_decref(shown_name);
	json_decref(value);
}

// `server` begins each line, unless it is NULL. So may `sums` be.
static void print_lines(const char *server, const json_t *answer, json_t *sums) {
	const json_t *lines = json_object_get(answer, "lines");
	for (size_t i = 0; i < json_array_size(lines); i++) {
		const json_t *string = json_array_get(lines, i);
		struct span line = {json_string_value(string), json_string_length(string)};
		if (server != NULL) {
			output_bytes(span_of(server));
			putchar(' ');
		}
		output_bytes(line);
		putchar('\n');
		if (sums != NULL)
			add_to_sums(sums, line);
	}
}

static void print_sums(json_t *sums) {
	const char *name;
	json_t *sum;
	json_object_foreach(sums, name, sum) {
		if (json_is_integer(sum))
			printf("total %s %" JSON_INTEGER_FORMAT "\n", name,
			       json_integer_value(sum));
		else
			printf("total %s %.6f\n", name, json_real_value(sum));
	}
}

// Returns the exit status.
static int print_cluster(const struct survey *survey, const char *group) {
	json_t *sums = is_among(span_of(group), groups_with_sums) ? json_object() : NULL;
	for (size_t i = 0; i < survey->targets.count; i++)
		print_lines(survey->targets.names[i], survey->results[i].answer, sums);
	print_sums(sums);
	json_decref(sums);
	// The errors come last, where they are seen.
	fflush(stdout);
	int status = EXIT_SUCCESS;
	for (size_t i = 0; i < survey->targets.count; i++) {
		if (survey->results[i].status < 0) {
			log_error("%s", survey->results[i].error.text);
			status = EXIT_FAILURE;
		}
	}
	return status;
}

static int run(struct survey *survey, const struct survey_settings *settings, const char *group,
	       struct error *error) {
	bool walks_cache = strcmp(group, "sizes") == 0 || strcmp(group, "audit") == 0;
	int status = survey_open(survey, settings,
				 (struct question){read_stats, group, walks_cache}, error);
	if (status < 0)
		return status;
	survey_ask(survey);
	if (survey_is_of_cluster(survey))
		return print_cluster(survey, group);
	print_lines(NULL, survey->results[0].answer, NULL);
	*error = survey->results[0].error;
	return survey->results[0].status;
}

int stats_main(int argc, char **argv) {
	static const struct option_row rows[] = {SURVEY_OPTION_ROWS(0)};
	static const struct option_table table = {
		"memlane stats", "[GROUP]",
		"Print a line 'NAME VALUE' for each statistic, or for those of a group\n"
		"such as settings, items or slabs. With --cluster, each line begins with\n"
		"its server, or with 'total' for a sum.",
		rows, ARRAY_LENGTH(rows)};
	struct survey_settings settings = {0};
	struct survey survey = {0};
	struct error error;
	options_set_defaults(&table, &settings);
	int first = options_parse(&table, &settings, argc, argv, &error);
	int status = MIN(first, 0);
	if (status == 0 && argc - first > 1)
		status = error_set(&error, -EINVAL, "usage: memlane stats [OPTION]... [GROUP]");
	// A group is one word, as a key is.
	if (status == 0 && first < argc)
		status = remote_check_key(argv[first], &error);
	if (status == 0)
		status = run(&survey, &settings, first < argc ? argv[first] : "", &error);
	return survey_close(&survey, command_exit_status(status, &error));
}
