// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/report.h"

#include "cli/output.h"

struct report_settings {
	struct survey_settings survey;
	bool json;
	uint64_t top;
};

static const struct option_row option_rows[] = {
	SURVEY_OPTION_ROWS(offsetof(struct report_settings, survey)),
	{"top", 'n', OPTION_NUMBER, offsetof(struct report_settings, top), "COUNT", "20", 1, 100,
	 "the most rows in a table"},
	{"json", 0, OPTION_FLAG, offsetof(struct report_settings, json), .help = "print JSON"},
};

static int read_report(const void *context, struct remote *remote, json_t *report,
		       struct error *error) {
	const struct report_command *command = context;
	int status = command->read(remote, report, error);
	if (status != -EREMOTEIO)
		return status;
	struct error refusal = *error;
	return error_set(error, status, "%s; `%s` needs a memlane server that allows dumps",
			 refusal.text, command->name);
}

// The sum is taken before any row is cut, since a row that is small on each server may be large in
// all.
static json_t *report_of_cluster(const struct report_command *command, const struct survey *survey,
				 size_t count) {
	json_t *entries = json_array();
	for (size_t i = 0; i < survey->targets.count; i++) {
		json_t *entry = survey_entry(survey, i);
		json_object_update_missing(entry, survey->results[i].answer);
		json_array_append_new(entries, entry);
	}
	json_t *report = command->sum(entries);
	for (size_t i = 0; i < survey->targets.count; i++)
		if (survey->results[i].status == 0)
			command->finish(json_array_get(entries, i), count);
	json_object_set_new(report, "servers", entries);
	return report;
}

static void print_report(const struct report_command *command, const json_t *report, bool json) {
	if (json) {
		json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
		putchar('\n');
		return;
	}
	struct buffer text = buffer_growing(SIZE_MAX);
	command->describe(&text, report);
	printf("%.*s", SPAN_FORMAT(buffer_span(&text)));
	buffer_free(&text);
}

static int run(const struct report_command *command, const struct report_settings *settings,
	       struct survey *survey, struct error *error) {
	struct question question = {read_report, command, command->walks_cache};
	int status = survey_open(survey, &settings->survey, question, error);
	if (status < 0)
		return status;
	survey_ask(survey);
	if (!survey_is_of_cluster(survey) && survey->results[0].status < 0) {
		*error = survey->results[0].error;
		return survey->results[0].status;
	}
	json_t *report = survey_is_of_cluster(survey)
				 ? report_of_cluster(command, survey, settings->top)
				 : json_incref(survey->results[0].answer);
	command->finish(report, settings->top);
	print_report(command, report, settings->json);
	status = entries_exit_status(json_object_get(report, "servers"));
	json_decref(report);
	return status;
}

int report_main(const struct report_command *command, int argc, char **argv) {
	struct option_table table = {command->name, NULL, command->summary, option_rows,
				     ARRAY_LENGTH(option_rows)};
	struct report_settings settings = {0};
	struct survey survey = {0};
	struct error error;
	options_set_defaults(&table, &settings);
	int status = options_parse(&table, &settings, argc, argv, &error);
	if (status >= 0)
		status = run(command, &settings, &survey, &error);
	return survey_close(&survey, command_exit_status(status, &error));
}
