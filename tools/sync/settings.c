// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define RULE_PREFIX "rule "

const char *source_name(enum source_kind kind) {
	return kind == SOURCE_KAFKA ? "kafka" : "mariadb";
}

// The rule of an entry's section, which is made when the section is first met.
static int find_rule(struct sync_settings *settings, const struct config_entry *entry,
		     struct rule **rule, struct error *error) {
	for (size_t i = 0; i < settings->rule_count; i++) {
		*rule = settings->rules[i];
		if ((*rule)->line == entry->section_line)
			return 0;
		if (strcmp((*rule)->name, entry->section) == 0)
			return error_set(error, -EINVAL, "[%s] is also on line %u; rename one",
					 entry->section, (*rule)->line);
	}
	*rule = settings->rule_count < RULE_LIMIT ? calloc(1, sizeof(**rule)) : NULL;
	if (*rule == NULL)
		return error_set(error, -E2BIG, "a file can have %d rules at most", RULE_LIMIT);
	settings->rules[settings->rule_count++] = *rule;
	options_set_defaults(&rule_table, *rule);
	(*rule)->name = entry->section;
	(*rule)->line = entry->section_line;
	return 0;
}

static int assign_entry(struct sync_settings *settings, const struct config_entry *entry,
			struct error *error) {
	const struct config *config = &settings->config;
	if (strcmp(entry->section, "sync") == 0)
		return config_assign(config, entry, &sync_table, settings, error);
	if (strcmp(entry->section, "mariadb") == 0)
		return config_assign(config, entry, &mariadb_table, settings, error);
	if (strcmp(entry->section, "kafka") == 0)
		return config_assign(config, entry, &kafka_table, settings, error);
	if (!span_starts_with(span_of(entry->section), SPAN(RULE_PREFIX)))
		return config_refuse(config, entry->line, error,
				     "%s must be under [sync], [mariadb], [kafka] or [rule NAME], "
				     "not [%s]",
				     entry->key, entry->section);
	struct rule *rule;
	if (find_rule(settings, entry, &rule, error) < 0)
		return config_blame(config, entry->section_line, error);
	return config_assign(config, entry, &rule_table, rule, error);
}

static const struct config_entry *find_entry(const struct config *config, const char *section,
					     const char *key) {
	const struct config_entry *entry = config->entries;
	while (entry != NULL && (strcmp(entry->section, section) != 0 ||
				 (key != NULL && strcmp(entry->key, key) != 0)))
		entry = entry->next;
	return entry;
}

// A second `table` that silently replaced the first would leave a table unwatched.
static int assign_entries(struct sync_settings *settings, struct error *error) {
	const struct config *config = &settings->config;
	for (const struct config_entry *entry = config->entries; entry; entry = entry->next) {
		if (assign_entry(settings, entry, error) < 0)
			return -EINVAL;
		const struct config_entry *first = find_entry(config, entry->section, entry->key);
		if (first != NULL && first != entry && strcmp(entry->key, "key") != 0)
			return config_refuse(config, entry->line, error,
					     "%s is also on line %u; keep one", entry->key,
					     first->line);
	}
	return 0;
}

// A path in the file is relative to the file.
static int resolve_paths(struct sync_settings *settings, struct error *error) {
	const char **paths[] = {
		&settings->cluster_path,           &settings->position_path,
		&settings->mariadb.socket_path,    &settings->mariadb.password_path,
		&settings->mariadb.authority_path, &settings->kafka.properties_path,
	};
	const char *file = settings->config_path;
	const char *slash = strrchr(file, '/');
	for (size_t i = 0; i < ARRAY_LENGTH(paths) && slash != NULL; i++) {
		char *joined;
		if (*paths[i] == NULL || **paths[i] == '/')
			continue;
		if (asprintf(&joined, "%.*s/%s", (int)(slash - file), file, *paths[i]) < 0)
			return error_set(error, -ENOMEM, "out of memory");
		*paths[i] = settings->paths[settings->path_count++] = joined;
	}
	return 0;
}

static int compile_record_rule(struct rule *rule, struct error *error) {
	if (rule->qualified_table || rule->version_name || rule->bootstrap ||
	    rule->bootstrap_period_s != 0)
		return error_set(error, -EINVAL,
				 "table, version and bootstrap are for [mariadb]; remove them");
	rule->columns = (struct column_set){
		.count = RECORD_COLUMNS,
		.names = {[RECORD_KEY] = SPAN("key"),
			  [RECORD_VALUE] = SPAN("value"),
			  [RECORD_VERSION] = SPAN("version")},
	};
	if (rule->action == ACTION_UPDATE) {
		rule->version_name = "version";
		rule->value_text = rule->value_text != NULL ? rule->value_text : "${value}";
	}
	if (rule_compile(rule, error) < 0)
		return -EINVAL;
	if (rule->columns.count > RECORD_COLUMNS)
		return error_set(error, -EINVAL,
				 "a record has ${key}, ${value} and ${version}, but no ${%.*s}",
				 SPAN_FORMAT(rule->columns.names[RECORD_COLUMNS]));
	return 0;
}

static int compile_table_rule(struct rule *rule, struct error *error) {
	if (rule->qualified_table == NULL)
		return error_set(error, -EINVAL, "[%s] needs table = DATABASE.TABLE", rule->name);
	return rule_compile(rule, error);
}

static int choose_source(struct sync_settings *settings, struct error *error) {
	const char *path = settings->config_path;
	bool has_kafka = find_entry(&settings->config, "kafka", NULL) != NULL;
	if (has_kafka == (find_entry(&settings->config, "mariadb", NULL) != NULL))
		return error_set(error, -EINVAL,
				 "%s needs one source: settings under [mariadb] or under [kafka]",
				 path);
	settings->source = has_kafka ? SOURCE_KAFKA : SOURCE_MARIADB;
	if (has_kafka && (settings->kafka.brokers == NULL || settings->kafka.topic == NULL))
		return error_set(error, -EINVAL, "%s: [kafka] needs brokers and topic", path);
	const char *colon = strchr(settings->mariadb.host, ':');
	if (colon != NULL && strchr(colon + 1, ':') == NULL)
		return error_set(error, -EINVAL,
				 "%s: host takes a name or an address alone; use port, user and "
				 "password-file for the rest",
				 path);
	if (settings->rule_count == 0 && (has_kafka || !settings->mariadb.comments))
		return error_set(error, -EINVAL, "%s gives no keys; add a [rule NAME]", path);
	for (size_t i = 0; i < settings->rule_count; i++)
		if ((has_kafka ? compile_record_rule : compile_table_rule)(settings->rules[i],
									   error) < 0)
			return config_blame(&settings->config, settings->rules[i]->line, error);
	return 0;
}

int sync_settings_load(struct sync_settings *settings, int argc, char **argv, struct error *error) {
	*settings = (struct sync_settings){0};
	const struct option_table *tables[] = {&invocation_table, &sync_table, NULL};
	options_set_defaults(&invocation_table, settings);
	options_set_defaults(&sync_table, settings);
	options_set_defaults(&mariadb_table, settings);
	options_set_defaults(&kafka_table, settings);
	struct command_line line;
	if (options_scan(tables, argc, argv, &line, error) < 0 ||
	    options_apply(&line, &invocation_table, settings, error) < 0)
		return -EINVAL;
	if (settings->print_version)
		return 0;
	if (config_load(&settings->config, settings->config_path, error) < 0 ||
	    assign_entries(settings, error) < 0 || resolve_paths(settings, error) < 0 ||
	    options_apply(&line, &sync_table, settings, error) < 0)
		return -EINVAL;
	return choose_source(settings, error);
}

void sync_settings_free(struct sync_settings *settings) {
	for (size_t i = 0; i < settings->rule_count; i++)
		free(settings->rules[i]);
	for (size_t i = 0; i < settings->path_count; i++)
		free(settings->paths[i]);
	config_free(&settings->config);
}

static void append_rule(struct buffer *line, const struct rule *rule) {
	buffer_append_format(line, "%s: %s", rule->name,
			     rule->action == ACTION_UPDATE ? "update" : "invalidate");
	for (size_t i = 0; i < rule->key_texts.count; i++)
		buffer_append_format(line, " %s", rule->key_texts.values[i]);
	if (rule->qualified_table != NULL)
		buffer_append_format(line, " from %s", rule->qualified_table);
	if (rule->action == ACTION_UPDATE)
		buffer_append_format(
			line, " to %s by %s, ttl %" PRIu64 " s, tombstones %" PRIu64 " s",
			rule->value_text, rule->version_name, rule->ttl_s, rule->tombstone_ttl_s);
	if (rule->bootstrap)
		buffer_append_format(line, ", scan %" PRIu64 " rows/s", rule->bootstrap_rate);
	if (rule->bootstrap_period_s != 0)
		buffer_append_format(line, " every %" PRIu64 " s", rule->bootstrap_period_s);
}

static void append_source(struct buffer *line, const struct sync_settings *settings) {
	const struct mariadb_settings *mariadb = &settings->mariadb;
	const struct kafka_settings *kafka = &settings->kafka;
	if (settings->source == SOURCE_KAFKA)
		buffer_append_format(line, "kafka: %s at %s as %s", kafka->topic, kafka->brokers,
				     kafka->group);
	else if (mariadb->socket_path != NULL)
		buffer_append_format(line, "mariadb: %s at %s", mariadb->user,
				     mariadb->socket_path);
	else
		buffer_append_format(line, "mariadb: %s at %s:%" PRIu64, mariadb->user,
				     mariadb->host, mariadb->port);
	buffer_append_format(line, ", hold-off %" PRIu64 " s, on loss %s", settings->holdoff_s,
			     settings->on_loss == ON_LOSS_FLUSH ? "flush" : "stop");
}

void sync_settings_print(const struct sync_settings *settings) {
	for (size_t i = 0; i <= settings->rule_count; i++) {
		struct buffer line = buffer_growing(MEBIBYTE), shown = buffer_growing(4 * MEBIBYTE);
		if (i == 0)
			append_source(&line, settings);
		else
			append_rule(&line, settings->rules[i - 1]);
		buffer_append_escaped(&shown, buffer_span(&line));
		printf("%.*s\n", SPAN_FORMAT(shown));
		buffer_free(&line);
		buffer_free(&shown);
	}
}
