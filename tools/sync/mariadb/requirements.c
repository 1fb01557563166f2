// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/mariadb/requirements.h"

#include "common/base/span.h"

#include <errno.h>
#include <stdio.h>

#define SQL_LIMIT_BYTES (40 * KIBIBYTE)

static int check_variables(struct database *database, const struct sync_settings *settings,
			   struct error *error) {
	int status = database_query(database, SPAN("SHOW ALL SLAVES STATUS"), error);
	bool is_replica = database->row != NULL;
	bool has_rules = settings->rule_count > 0, comments = settings->mariadb.comments;
	const struct {
		bool applies;
		const char *hides_if;
		const char *remedy;
	} checks[] = {
		{true, "NOT @@log_bin", "log_bin"},
		{has_rules, "@@global.binlog_format <> 'ROW'", "binlog_format=ROW"},
		{has_rules, "@@global.binlog_row_image <> 'FULL'", "binlog_row_image=FULL"},
		{has_rules, "@@binlog_row_metadata <> 'FULL'", "binlog_row_metadata=FULL"},
		{comments, "NOT @@global.binlog_annotate_row_events",
		 "binlog_annotate_row_events=ON"},
		{is_replica, "NOT @@log_slave_updates", "log_slave_updates=ON"},
		// A Galera node logs the other nodes' writes only as a replica would.
		{true,
		 "NOT @@log_slave_updates AND EXISTS (SELECT 1 FROM "
		 "information_schema.global_variables WHERE variable_name = 'wsrep_on' AND "
		 "variable_value = 'ON')",
		 "log_slave_updates=ON"},
		{is_replica && comments, "NOT @@replicate_annotate_row_events",
		 "replicate_annotate_row_events=ON"},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(checks) && status == 0; i++) {
		if (!checks[i].applies)
			continue;
		char sql[256];
		snprintf(sql, sizeof(sql), "SELECT 1 FROM DUAL WHERE %s", checks[i].hides_if);
		status = database_query(database, span_of(sql), error);
		if (database->row != NULL)
			return error_set(error, -EINVAL,
					 "the server's settings hide changes; set %s",
					 checks[i].remedy);
	}
	return status;
}

static bool is_listed(struct span list, struct span name) {
	while (list.length > 0)
		if (span_equal(span_take_until(&list, SPAN(",")), name))
			return true;
	return false;
}

// A comment can be on a statement in any database, so comments allow no filter at all.
static int check_filters(struct database *database, const struct sync_settings *settings,
			 struct error *error) {
	int status = database_query(database, SPAN("SHOW MASTER STATUS"), error);
	MYSQL_ROW row = database->row;
	struct span only = span_of(row && row[2] ? row[2] : "");
	struct span ignored = span_of(row && row[3] ? row[3] : "");
	bool hides = settings->mariadb.comments && (only.length > 0 || ignored.length > 0);
	for (size_t i = 0; i < settings->rule_count; i++)
		hides |= only.length > 0 ? !is_listed(only, settings->rules[i]->schema)
					 : is_listed(ignored, settings->rules[i]->schema);
	if (hides)
		return error_set(
			error, -EINVAL,
			"binlog_do_db or binlog_ignore_db hides changes; remove it, or set "
			"comments = no and let it pass the rules' databases");
	return status;
}

// This and the next two take an empty buffer to build their query in.
static int check_not_view(struct database *database, const struct rule *rule, struct buffer sql,
			  struct error *error) {
	sql_append_about_table(&sql, "SELECT 1 FROM information_schema.tables", rule,
			       " AND table_type = 'VIEW'");
	int status = database_query(database, buffer_span(&sql), error);
	if (database->row != NULL)
		return error_set(error, -EINVAL, "%s is a view; give rules to the tables under it",
				 rule->qualified_table);
	return status;
}

static int check_definition(struct database *database, const struct rule *rule, struct buffer sql,
			    struct error *error) {
	buffer_append(&sql, SPAN("SHOW CREATE TABLE "));
	sql_append_table(&sql, rule);
	int status = database_query(database, buffer_span(&sql), error);
	if (database->row == NULL)
		return status;
	const char *text = database->row[1], *table = rule->qualified_table;
	if (rule->action == ACTION_UPDATE && strstr(text, " WITH SYSTEM VERSIONING") != NULL)
		return error_set(error, -EINVAL,
				 "%s logs its history as rows; use action = invalidate", table);
	// The log does not give the width of such a column, so no row of the table can be read.
	if (strstr(text, ") /* mariadb-5.3 */") != NULL)
		return error_set(error, -EINVAL,
				 "%s has fractions of a second in MariaDB 5.3's format; run ALTER "
				 "TABLE %s FORCE",
				 table, table);
	if (rule->bootstrap && strstr(text, "\n  PRIMARY KEY (") == NULL)
		return error_set(error, -EINVAL, "a bootstrap needs a primary key; add one to %s",
				 table);
	for (const char *line = text;
	     !rule->allow_cascades && (line = strstr(line, "\n  CONSTRAINT "));) {
		size_t length = strcspn(++line, "\n");
		if (memmem(line, length, " CASCADE", 8) || memmem(line, length, " SET NULL", 9))
			return error_set(
				error, -EINVAL,
				"a foreign key changes %s without a trace in the log; drop "
				"its CASCADE or SET NULL, or set allow-cascades = yes",
				table);
	}
	return 0;
}

// The server may find a table under another letter case. rows.c compares the names in the log byte
// for byte, and would then never see a change, so this compares them in the same way.
static int check_columns(struct database *database, const struct rule *rule, struct buffer sql,
			 struct error *error) {
	sql_append_about_table(&sql,
			       "SELECT column_name, table_schema, table_name, data_type RLIKE "
			       "'^((tiny|small|medium|big)?int|(var)?(char|binary)|.*text|.*blob|"
			       "decimal|date|datetime|timestamp|year|enum)$' AND column_type NOT "
			       "RLIKE 'zerofill|compressed|mariadb-5' AND extra NOT LIKE "
			       "'%virtual%' FROM information_schema.columns",
			       rule, "");
	int status = database_query(database, buffer_span(&sql), error);
	bool usable[RULE_COLUMN_LIMIT] = {0}, is_spelt_alike = false;
	for (MYSQL_ROW row; (row = database->row) != NULL; database_next_row(database)) {
		if (!span_equal(span_of(row[1]), rule->schema) ||
		    !span_equal(span_of(row[2]), rule->table))
			continue;
		is_spelt_alike = true;
		int index = rule_find_column(rule, span_of(row[0]));
		if (index >= 0)
			usable[index] = row[3][0] == '1';
	}
	if (status == 0 && !is_spelt_alike)
		return error_set(
			error, -EINVAL,
			"the log will not spell the table %s; write it as SHOW TABLES does",
			rule->qualified_table);
	for (size_t i = 0; i < rule->column_count && status == 0; i++)
		if (!usable[i])
			return error_set(
				error, -EINVAL,
				"%s has no column '%.*s' that a template can use; check the "
				"name, or add a stored generated column of a text type",
				rule->qualified_table, SPAN_FORMAT(rule->columns[i]));
	return status;
}

int requirements_check(struct database *database, const struct sync_settings *settings,
		       struct error *error) {
	int status = check_variables(database, settings, error);
	if (status == 0)
		status = check_filters(database, settings, error);
	char storage[SQL_LIMIT_BYTES];
	struct buffer sql = buffer_fixed(storage, sizeof(storage));
	for (size_t i = 0; i < settings->rule_count && status == 0; i++) {
		status = check_not_view(database, settings->rules[i], sql, error);
		if (status == 0)
			status = check_definition(database, settings->rules[i], sql, error);
		if (status == 0)
			status = check_columns(database, settings->rules[i], sql, error);
	}
	return status;
}
