// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every option is one row of the tables below. docs/invalidation.md describes each.

#include "sync/core/settings.h"

#include "common/net/host_port.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define FIELD(member) offsetof(struct sync_settings, member)
#define RULE(member) offsetof(struct rule, member)
// Past this the protocol reads a TTL as a date.
#define TTL_LIMIT_S (30 * 86400)
#define PASSWORD_ADVICE "put it in a file that only the daemon can read, named in password-file"
#define TABLE_OF(array) .rows = (array), .row_count = ARRAY_LENGTH(array)

// clang-format off
// name, letter, type, field, argument, default, minimum, maximum, help
static const struct option_row invocation_rows[] = {
	{"config", 'c', OPTION_TEXT, FIELD(config_path), "FILE", "/etc/memlane/sync.conf", 0, 0,
	 "the source and the rules"},
	{"check-config", 0, OPTION_FLAG, FIELD(check_config), NULL, NULL, 0, 0,
	 "print the configuration, name what the source lacks for it, and exit"},
	{"drain", 0, OPTION_FLAG, FIELD(drain), NULL, NULL, 0, 0,
	 "deliver what the log holds now, finish the scans that are due, and exit"},
	{"bootstrap", 0, OPTION_FLAG, FIELD(force_bootstrap), NULL, NULL, 0, 0,
	 "scan each table that has a bootstrap now, whether or not it is due"},
	{"version", 'V', OPTION_FLAG, FIELD(print_version), NULL, NULL, 0, 0,
	 "print the version and exit"},
	{"password", 0, OPTION_REFUSED, 0, "TEXT", NULL, 0, 0, PASSWORD_ADVICE},
};

static const struct option_row sync_rows[] = {
	{"cluster", 0, OPTION_TEXT, FIELD(cluster_path), "FILE", "/etc/memlane/cluster.conf", 0, 0,
	 "the cluster file of this region"},
	{"position", 0, OPTION_TEXT, FIELD(position_path), "FILE",
	 "/var/lib/memlane-sync/position.json", 0, 0, "where to keep the place in the log"},
	{"route", 0, OPTION_CHOICE, FIELD(route), "direct|router", "direct", 0, 0,
	 "send plain deletes to each server, or to its cluster's router"},
	{"hold-off", 0, OPTION_SECONDS, FIELD(holdoff_s), "SECONDS", "0", 0, 3600,
	 "how long a deleted key refuses fills"},
	{"second-delete", 0, OPTION_SECONDS, FIELD(second_delete_s), "SECONDS", "10", 0, 3600,
	 "delete each key again after this long, for readers in an old snapshot; 0 for never"},
	{"on-loss", 0, OPTION_CHOICE, FIELD(on_loss), "stop|flush", "flush", 0, 0,
	 "when changes are lost: exit with 3, or flush the keys that may be stale"},
	{"check-period", 0, OPTION_SECONDS, FIELD(check_period_s), "SECONDS", "5", 1, 3600,
	 "how often to check the source's settings and tables"},
	{"backlog-limit", 0, OPTION_BYTES, FIELD(backlog_limit_bytes), "SIZE", "64m",
	 4 * KIBIBYTE, 64 * GIBIBYTE, "how much may wait for one server"},
	{"metrics", 0, OPTION_TEXT, FIELD(metrics_address), "[ADDRESS:]PORT", NULL, 0, 0,
	 "serve /metrics for Prometheus here; a bare port is on 127.0.0.1"},
	{"verify-rate", 0, OPTION_NUMBER, FIELD(verify_rate), "COUNT", "10", 0, 100,
	 "changes a second to check against the caches; 0 for none"},
};

#define CONNECTION_ROWS(default_port) \
	{"host", 0, OPTION_TEXT, FIELD(database.host), "HOST", "127.0.0.1", 0, 0, \
	 "the server that this region's applications read"}, \
	{"port", 0, OPTION_NUMBER, FIELD(database.port), "PORT", default_port, 1, UINT16_MAX, \
	 "its port"}, \
	{"socket", 0, OPTION_TEXT, FIELD(database.socket_path), "PATH", NULL, 0, 0, \
	 "its Unix socket in place of a host; for PostgreSQL, that socket's directory"}, \
	{"user", 0, OPTION_TEXT, FIELD(database.user), "NAME", "memlane_sync", 0, 0, "the account"}, \
	{"password-file", 0, OPTION_TEXT, FIELD(database.password_path), "FILE", NULL, 0, 0, \
	 "holds the password on its first line"}, \
	{"password", 0, OPTION_REFUSED, 0, "TEXT", NULL, 0, 0, PASSWORD_ADVICE}, \
	{"tls-ca", 0, OPTION_TEXT, FIELD(database.tls_ca_path), "FILE", NULL, 0, 0, \
	 "require TLS, and a server certificate that this authority signed"}

static const struct option_row binlog_rows[] = {
	CONNECTION_ROWS("3306"),
	{"server-id", 0, OPTION_NUMBER, FIELD(database.server_id), "NUMBER", NULL, 1, UINT32_MAX,
	 "unique among the server's replicas; by default a hash of host and position file"},
	{"comments", 0, OPTION_FLAG, FIELD(database.has_directives), NULL, "yes", 0, 0,
	 "take keys from comments in statements"},
};

static const struct option_row postgresql_rows[] = {
	CONNECTION_ROWS("5432"),
	{"database", 0, OPTION_TEXT, FIELD(database.name), "NAME", NULL, 0, 0, "which to follow"},
	{"slot", 0, OPTION_TEXT, FIELD(database.slot), "NAME", "memlane_sync", 0, 0,
	 "the replication slot, which the daemon creates; one for each daemon"},
	{"publication", 0, OPTION_TEXT, FIELD(database.publication), "NAME", "memlane_sync", 0, 0,
	 "the publication that has the rules' tables"},
	{"messages", 0, OPTION_FLAG, FIELD(database.has_directives), NULL, "yes", 0, 0,
	 "take keys from pg_logical_emit_message()"},
};

static const struct option_row kafka_rows[] = {
	{"brokers", 0, OPTION_TEXT, FIELD(kafka.brokers), "HOST:PORT,...", NULL, 0, 0,
	 "where to find the cluster"},
	{"topic", 0, OPTION_TEXT, FIELD(kafka.topic), "NAME", NULL, 0, 0, "all of it is read"},
	{"group", 0, OPTION_TEXT, FIELD(kafka.group), "NAME", "memlane-sync", 0, 0,
	 "the consumer group under which offsets are committed; one for each region"},
	{"properties-file", 0, OPTION_TEXT, FIELD(kafka.properties_path), "FILE", NULL, 0, 0,
	 "NAME=VALUE lines for librdkafka, such as those of TLS and SASL"},
	{"format", 0, OPTION_CHOICE, FIELD(kafka.format), "auto|raw|debezium", "auto", 0, 0,
	 "what a record holds; auto is raw, but takes a record of Debezium's for a loss"},
	{"version-from", 0, OPTION_CHOICE, FIELD(kafka.version_from), "header|offset|timestamp",
	 "header", 0, 0, "what a record's version is"},
	{"version-header", 0, OPTION_TEXT, FIELD(kafka.version_header), "NAME", "version", 0, 0,
	 "the header that holds it, in decimal digits"},
};

static const struct option_row rule_rows[] = {
	{"table", 0, OPTION_TEXT, RULE(qualified_table), "DATABASE.TABLE", NULL, 0, 0,
	 "whose rows the rule follows"},
	{"key", 0, OPTION_LIST, RULE(key_texts), "TEMPLATE", NULL, 0, 0, "a key of each row"},
	{"escape", 0, OPTION_CHOICE, RULE(escape), "percent|none", "percent", 0, 0,
	 "what becomes of the bytes that a key cannot hold"},
	{"action", 0, OPTION_CHOICE, RULE(action), "invalidate|update", "invalidate", 0, 0,
	 "delete the keys, or store the new value"},
	{"value", 0, OPTION_TEXT, RULE(value_text), "TEMPLATE", NULL, 0, 0, "what to store"},
	{"version", 0, OPTION_TEXT, RULE(version_name), "COLUMN", NULL, 0, 0,
	 "an integer that every write raises"},
	{"flags", 0, OPTION_NUMBER, RULE(flags), "NUMBER", "0", 0, UINT32_MAX,
	 "the client flags of the value"},
	{"ttl", 0, OPTION_SECONDS, RULE(ttl_s), "SECONDS", "0", 0, TTL_LIMIT_S,
	 "the life of the value; 0 for no end"},
	{"tombstone-ttl", 0, OPTION_SECONDS, RULE(tombstone_ttl_s), "SECONDS", NULL, 10, TTL_LIMIT_S,
	 "how long a delete bars older versions"},
	{"bootstrap", 0, OPTION_FLAG, RULE(bootstrap), NULL, NULL, 0, 0, "scan the table once"},
	{"bootstrap-period", 0, OPTION_SECONDS, RULE(bootstrap_period_s), "SECONDS", NULL,
	 1, TTL_LIMIT_S, "scan it this often"},
	{"bootstrap-rate", 0, OPTION_NUMBER, RULE(bootstrap_rate), "ROWS", "10000", 1, 100000000,
	 "rows a second, at most"},
	{"allow-cascades", 0, OPTION_FLAG, RULE(allow_cascades), NULL, NULL, 0, 0,
	 "accept a table that foreign keys change without a trace in the log"},
};
// clang-format on

static const struct option_table invocation_table = {
	.command = "memlane-sync",
	.summary = "Keeps caches true to a database, from its commit log or from a Kafka topic.\n"
		   "The options from --cluster on can also be given in the file's [sync] section.",
	TABLE_OF(invocation_rows),
};
static const struct option_table sync_table = {TABLE_OF(sync_rows)};
static const struct option_table rule_table = {TABLE_OF(rule_rows)};

static const struct {
	const char *section;
	struct option_table table;
} sources[SOURCE_KINDS] = {
	[SOURCE_MARIADB] = {"mariadb", {TABLE_OF(binlog_rows)}},
	[SOURCE_MYSQL] = {"mysql", {TABLE_OF(binlog_rows)}},
	[SOURCE_POSTGRESQL] = {"postgresql", {TABLE_OF(postgresql_rows)}},
	[SOURCE_KAFKA] = {"kafka", {TABLE_OF(kafka_rows)}},
};
#define SOURCE_SECTIONS "[mariadb], [mysql], [postgresql] or [kafka]"

const char *sync_source_name(enum source_kind kind) {
	return sources[kind].section;
}

// Finds the rule of an entry's section, and creates it at the section's first entry.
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
	(*rule)->index = settings->rule_count;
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
	if (strcmp(entry->section, sources[settings->source].section) == 0)
		return config_assign(config, entry, &sources[settings->source].table, settings,
				     error);
	if (!span_starts_with(span_of(entry->section), SPAN("rule ")))
		return config_refuse(config, entry->line, error,
				     "%s must be under [sync], [%s] or [rule NAME], not [%s]",
				     entry->key, sources[settings->source].section, entry->section);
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

// Only `key` may be repeated. If a second `table` silently replaced the first, for example, the
// first table would go unwatched.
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
		&settings->cluster_path,         &settings->position_path,
		&settings->database.socket_path, &settings->database.password_path,
		&settings->database.tls_ca_path, &settings->kafka.properties_path,
	};
	_Static_assert(ARRAY_LENGTH(paths) == ARRAY_LENGTH(settings->owned_paths), "one for each");
	const char *file = settings->config_path;
	const char *slash = strrchr(file, '/');
	for (size_t i = 0; i < ARRAY_LENGTH(paths) && slash != NULL; i++) {
		char *joined;
		if (*paths[i] == NULL || **paths[i] == '/')
			continue;
		if (asprintf(&joined, "%.*s/%s", (int)(slash - file), file, *paths[i]) < 0)
			return error_set(error, -ENOMEM, "out of memory");
		*paths[i] = settings->owned_paths[i] = joined;
	}
	return 0;
}

static int compile_record_rule(struct rule *rule, struct error *error) {
	if (rule->qualified_table || rule->version_name || rule->bootstrap ||
	    rule->bootstrap_period_s != 0)
		return error_set(error, -EINVAL,
				 "a raw record has no table, version column or bootstrap; remove "
				 "them, or set format = debezium");
	rule->columns[RECORD_KEY] = SPAN("key");
	rule->columns[RECORD_VALUE] = SPAN("value");
	rule->columns[RECORD_VERSION] = SPAN("version");
	rule->column_count = RECORD_COLUMNS;
	if (rule->action == ACTION_UPDATE) {
		rule->version_name = "version";
		rule->value_text = rule->value_text != NULL ? rule->value_text : "${value}";
	}
	if (rule_compile(rule, error) < 0)
		return -EINVAL;
	if (rule->column_count > RECORD_COLUMNS)
		return error_set(error, -EINVAL,
				 "a raw record has ${key}, ${value} and ${version}, but no "
				 "${%.*s}; for a row's columns, set format = debezium",
				 SPAN_FORMAT(rule->columns[RECORD_COLUMNS]));
	return 0;
}

static int compile_rule(const struct sync_settings *settings, struct rule *rule,
			struct error *error) {
	bool is_kafka = settings->source == SOURCE_KAFKA;
	if (is_kafka && settings->kafka.format != FORMAT_DEBEZIUM)
		return compile_record_rule(rule, error);
	if (is_kafka && (rule->bootstrap || rule->bootstrap_period_s != 0))
		return error_set(
			error, -EINVAL,
			"a topic has no table to scan; have Debezium take a snapshot instead");
	if (!is_kafka && rule->qualified_table == NULL)
		return error_set(error, -EINVAL, "[%s] needs table = %s.TABLE", rule->name,
				 settings->source == SOURCE_POSTGRESQL ? "SCHEMA" : "DATABASE");
	return rule_compile(rule, error);
}

static int compile_rules(struct sync_settings *settings, struct error *error) {
	if (settings->rule_count == 0 && !settings->database.has_directives)
		return error_set(error, -EINVAL, "%s gives no keys; add a [rule NAME]",
				 settings->config_path);
	for (size_t i = 0; i < settings->rule_count; i++)
		if (compile_rule(settings, settings->rules[i], error) < 0)
			return config_blame(&settings->config, settings->rules[i]->line, error);
	return 0;
}

static int choose_source(struct sync_settings *settings, struct error *error) {
	size_t count = 0;
	for (enum source_kind kind = 0; kind < SOURCE_KINDS; kind++) {
		if (find_entry(&settings->config, sources[kind].section, NULL) == NULL)
			continue;
		settings->source = kind;
		count++;
	}
	for (const struct config_entry *entry = settings->config.entries;
	     entry != NULL && count == 0; entry = entry->next)
		if (strcmp(entry->section, "sync") != 0 &&
		    !span_starts_with(span_of(entry->section), SPAN("rule ")))
			return config_refuse(&settings->config, entry->section_line, error,
					     "[%s] is no source; write " SOURCE_SECTIONS,
					     entry->section);
	if (count != 1)
		return error_set(error, -EINVAL,
				 "%s needs one source: settings under " SOURCE_SECTIONS,
				 settings->config_path);
	options_set_defaults(&sources[settings->source].table, settings);
	return 0;
}

static bool is_slot_name(const char *name) {
	size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
	return length > 0 && length < 64 && name[length] == '\0';
}

// NULL if the source's section is in order.
static const char *fault_of_source(const struct sync_settings *settings) {
	const struct kafka_settings *kafka = &settings->kafka;
	const struct database_settings *database = &settings->database;
	if (settings->source == SOURCE_KAFKA && (kafka->brokers == NULL || kafka->topic == NULL))
		return "[kafka] needs brokers and topic";
	if (kafka->format == FORMAT_DEBEZIUM && kafka->version_from != VERSION_HEADER)
		return "Debezium's rows take their versions from a rule's version; remove "
		       "version-from";
	const char *colon = database->host != NULL ? strchr(database->host, ':') : NULL;
	if (colon != NULL && strchr(colon + 1, ':') == NULL)
		return "host takes a name or an address alone; use port, user and password-file "
		       "for the rest";
	if (settings->source == SOURCE_POSTGRESQL && database->name == NULL)
		return "[postgresql] needs database = NAME";
	if (settings->source == SOURCE_POSTGRESQL &&
	    (!is_slot_name(database->slot) || !is_slot_name(database->publication)))
		return "slot and publication take up to 63 lower-case letters, digits and "
		       "underscores";
	return NULL;
}

int sync_settings_load(struct sync_settings *settings, int argc, char **argv, struct error *error) {
	*settings = (struct sync_settings){0};
	const struct option_table *tables[] = {&invocation_table, &sync_table, NULL};
	options_set_defaults(&invocation_table, settings);
	options_set_defaults(&sync_table, settings);
	struct command_line line;
	if (options_scan(tables, argc, argv, &line, error) < 0 ||
	    options_apply(&line, &invocation_table, settings, error) < 0)
		return -EINVAL;
	if (settings->print_version)
		return 0;
	if (config_load(&settings->config, settings->config_path, error) < 0 ||
	    choose_source(settings, error) < 0 || assign_entries(settings, error) < 0 ||
	    resolve_paths(settings, error) < 0 ||
	    options_apply(&line, &sync_table, settings, error) < 0)
		return -EINVAL;
	const char *address = settings->metrics_address, *fault = fault_of_source(settings);
	if (address != NULL && !socket_address_parse(&(union socket_address){0}, address))
		return error_set(error, -EINVAL,
				 "metrics takes PORT, IPV4:PORT or [IPV6]:PORT, not '%s'", address);
	if (fault != NULL)
		return error_set(error, -EINVAL, "%s: %s", settings->config_path, fault);
	return compile_rules(settings, error);
}

int sync_settings_read_password(const struct sync_settings *settings,
				char password[PASSWORD_LIMIT_BYTES], struct error *error) {
	const char *path = settings->database.password_path;
	password[0] = '\0';
	if (path == NULL)
		return 0;
	FILE *file = fopen(path, "re");
	if (file == NULL)
		return error_set(error, -EINVAL, "cannot read %s: %m; check password-file", path);
	if (fgets(password, PASSWORD_LIMIT_BYTES, file) == NULL)
		password[0] = '\0';
	fclose(file);
	password[strcspn(password, "\r\n")] = '\0';
	// Some editors begin a file with a byte order mark.
	if (span_starts_with(span_of(password), SPAN("\xef\xbb\xbf")))
		memmove(password, password + 3, strlen(password) - 2);
	return 0;
}

void sync_settings_free(struct sync_settings *settings) {
	for (size_t i = 0; i < settings->rule_count; i++)
		free(settings->rules[i]);
	for (size_t i = 0; i < ARRAY_LENGTH(settings->owned_paths); i++)
		free(settings->owned_paths[i]);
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
	const struct database_settings *database = &settings->database;
	const struct kafka_settings *kafka = &settings->kafka;
	buffer_append_format(line, "%s: ", sync_source_name(settings->source));
	if (settings->source == SOURCE_KAFKA)
		buffer_append_format(line, "%s at %s as %s", kafka->topic, kafka->brokers,
				     kafka->group);
	else if (database->socket_path != NULL)
		buffer_append_format(line, "%s at %s", database->user, database->socket_path);
	else
		buffer_append_format(line, "%s at %s:%" PRIu64, database->user, database->host,
				     database->port);
	if (settings->source == SOURCE_POSTGRESQL)
		buffer_append_format(line, ", database %s, slot %s, publication %s", database->name,
				     database->slot, database->publication);
	buffer_append_format(line,
			     ", hold-off %" PRIu64 " s, second delete %" PRIu64 " s, on loss %s",
			     settings->holdoff_s, settings->second_delete_s,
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
