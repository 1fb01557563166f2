// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `memlane audit` and `memlane hot`. Each asks the server for one group of stats, and prints it for
// a person or as JSON.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/stats.h"

#include <errno.h>
#include <stdio.h>

// A prefix with a smaller share of the bytes or evictions draws no warning, unless the server has
// guessed a role for it from its name, such as sessions or locks.
#define NOTABLE_SHARE 0.1

struct report_command {
	const char *name; // "memlane audit"
	const char *summary;
	struct stats_group group;
	void (*complete)(json_t *report); // sees every row, before any are cut; may be NULL
	void (*print)(const json_t *report);
};

struct report_settings {
	const char *server;
	bool json;
	uint64_t top;
};

static const struct option_row option_rows[] = {
	REMOTE_SERVER_OPTION(struct report_settings),
	{"top", 'n', OPTION_NUMBER, offsetof(struct report_settings, top), "COUNT", "20", 1, 100,
	 "the most rows to show"},
	{"json", 0, OPTION_FLAG, offsetof(struct report_settings, json), .help = "print JSON"},
};

static int fetch_report(const struct report_command *command, const char *server, json_t *report,
			struct error *error) {
	struct remote remote;
	int status = remote_open(&remote, server, REMOTE_TCP, error);
	if (status < 0)
		return status;
	status = stats_group_read(&command->group, &remote, report, error);
	remote_close(&remote);
	if (status != -EREMOTEIO)
		return status;
	struct error refusal = *error;
	return error_set(error, status, "%s; `%s` needs a memlane server that allows dumps",
			 refusal.text, command->name);
}

// Removes the rows after the first `top`, and adds their figures to `other`, which may be NULL.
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

static void print_report(const struct report_command *command,
			 const struct report_settings *settings, json_t *report) {
	if (command->complete != NULL)
		command->complete(report);
	keep_top_rows(json_object_get(report, command->group.rows_name),
		      json_object_get(report, "other"), settings->top);
	if (settings->json) {
		json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(10));
		putchar('\n');
	} else {
		command->print(report);
	}
}

static int run_report(const struct report_command *command, int argc, char **argv) {
	struct option_table table = {command->name, NULL, command->summary, option_rows,
				     ARRAY_LENGTH(option_rows)};
	struct report_settings settings = {0};
	struct error error;
	options_set_defaults(&table, &settings);
	json_t *report = json_object();
	int status = options_parse(&table, &settings, argc, argv, &error);
	if (status >= 0)
		status = fetch_report(command, settings.server, report, &error);
	if (status >= 0)
		print_report(command, &settings, report);
	json_decref(report);
	return command_exit_status(MIN(status, 0), &error);
}

// ---- memlane audit ----

static double share_of(const json_t *part, const json_t *whole, const char *name) {
	return field_number(whole, name) > 0 ? field_number(part, name) / field_number(whole, name)
					     : 0;
}

static double share_without_ttl(const json_t *row) {
	double items = field_number(row, "items");
	return items > 0 ? field_number(row, "without_ttl") / items : 0;
}

static json_t *eviction_warning(const json_t *row, const json_t *total) {
	const char *prefix = field_text(row, "prefix"), *role = field_text(row, "role");
	double evicted = field_number(row, "evicted");
	if (evicted > 0 && role[0] != '\0')
		return json_sprintf(
			"%s keys are being evicted (%.0f so far) and look like %s, which "
			"cannot be computed again. Give them a pool with "
			"when-full = refuse.",
			prefix, evicted, role);
	if (share_of(row, total, "evicted") >= NOTABLE_SHARE)
		return json_sprintf(
			"%s keys are being evicted (%.0f so far). That is harmless only "
			"if they can be computed again.",
			prefix, evicted);
	return NULL;
}

static json_t *lifetime_warning(const json_t *row, const json_t *total) {
	const char *prefix = field_text(row, "prefix"), *role = field_text(row, "role");
	double without_ttl = field_number(row, "without_ttl");
	// A counter or a queue may well be meant to last.
	if (without_ttl > 0 && role[0] != '\0' && strstr("sessions tokens locks", role) != NULL)
		return json_sprintf(
			"%s keys look like %s, but %.0f have no TTL, so an abandoned one "
			"never ends. Set a TTL, or give them a pool with "
			"require-ttl = yes.",
			prefix, role, without_ttl);
	if (share_without_ttl(row) >= 0.5 && share_of(row, total, "bytes") >= NOTABLE_SHARE)
		return json_sprintf("%s keys hold %.0f%% of the bytes, and %.0f%% of them have no "
				    "TTL: after a lost delete they stay stale until evicted.",
				    prefix, 100 * share_of(row, total, "bytes"),
				    100 * share_without_ttl(row));
	return NULL;
}

static void add_warnings(json_t *report) {
	const json_t *rows = json_object_get(report, "prefixes");
	const json_t *total = json_object_get(report, "total");
	json_t *warnings = json_array();
	// Appending NULL does nothing.
	for (size_t i = 0; i < json_array_size(rows); i++)
		json_array_append_new(warnings, eviction_warning(json_array_get(rows, i), total));
	for (size_t i = 0; i < json_array_size(rows); i++)
		json_array_append_new(warnings, lifetime_warning(json_array_get(rows, i), total));
	json_object_set_new(report, "warnings", warnings);
	json_object_del(report, "scanned");
}

static void print_row(const char *label, const json_t *row, const json_t *total) {
	printf("%11.0f %13.0f %5.1f%% %6.0f%% %11.0f  %s\n", field_number(row, "items"),
	       field_number(row, "bytes"), 100 * share_of(row, total, "bytes"),
	       100 * share_without_ttl(row), field_number(row, "evicted"), label);
}

static void print_audit(const json_t *report) {
	const json_t *rows = json_object_get(report, "prefixes");
	const json_t *other = json_object_get(report, "other");
	const json_t *total = json_object_get(report, "total");
	const json_t *warnings = json_object_get(report, "warnings");
	printf("%11s %13s %6s %7s %11s  %s\n", "ITEMS", "BYTES", "SHARE", "NO TTL", "EVICTED",
	       "PREFIX");
	for (size_t i = 0; i < json_array_size(rows); i++)
		print_row(field_text(json_array_get(rows, i), "prefix"), json_array_get(rows, i),
			  total);
	if (field_number(other, "items") + field_number(other, "evicted") > 0)
		print_row("(other)", other, total);
	print_row("(total)", total, total);
	for (size_t i = 0; i < json_array_size(warnings); i++)
		printf("\nwarning: %s\n", json_string_value(json_array_get(warnings, i)));
}

int audit_main(int argc, char **argv) {
	static const struct report_command command = {
		.name = "memlane audit",
		.summary =
			"Show what the cache holds and has evicted, by key prefix, and warn of\n"
			"keys that should not be treated so. The server keeps serving meanwhile.",
		.group = {"audit", .rows_name = "prefixes", .text_field = "prefix"},
		.complete = add_warnings,
		.print = print_audit,
	};
	return run_report(&command, argc, argv);
}

// ---- memlane hot ----

static void print_hot_keys(const json_t *report) {
	const json_t *keys = json_object_get(report, "keys");
	if (json_array_size(keys) == 0) {
		puts("No gets have been sampled lately.");
		return;
	}
	printf("%6s %10s  %s\n", "SHARE", "GETS/S", "KEY");
	for (size_t i = 0; i < json_array_size(keys); i++) {
		const json_t *key = json_array_get(keys, i);
		printf("%5.1f%% %10.0f  %s\n", 100 * field_number(key, "share"),
		       field_number(key, "gets_per_second"), field_text(key, "key"));
	}
	printf("\n%.0f gets a second in all. Figures are estimated from samples.\n",
	       field_number(report, "gets_per_second"));
}

int hot_main(int argc, char **argv) {
	static const struct report_command command = {
		.name = "memlane hot",
		.summary =
			"Show the keys that were read most in the last few seconds, hit or miss.",
		.group = {"hot", .rows_name = "keys", .text_field = "key"},
		.print = print_hot_keys,
	};
	return run_report(&command, argc, argv);
}
