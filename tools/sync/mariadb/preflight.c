// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The settings and table definitions under which the binary log would not tell of a change.

#include "sync/mariadb/database.h"

#include <errno.h>
#include <stdio.h>

#define SQL_LIMIT_BYTES (40 * KIBIBYTE)

// Returns how many rows a query gives.
static int count_rows(MYSQL *database, struct span sql, struct error *error) {
	MYSQL_RES *result;
	int status = database_query(database, sql, &result, error);
	int count = status < 0 ? status : (int)mysql_num_rows(result);
	mysql_free_result(result);
	return count;
}

static int check_variables(MYSQL *database, const struct sync_settings *settings, bool is_replica,
			   struct error *error) {
	bool has_rules = settings->rule_count > 0, comments = settings->mariadb.comments;
	const struct {
		bool applies;
		const char *fault;
		const char *cure;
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
	for (size_t i = 0; i < ARRAY_LENGTH(checks); i++) {
		char sql[256];
		snprintf(sql, sizeof(sql), "SELECT 1 FROM DUAL WHERE %s", checks[i].fault);
		int faults = checks[i].applies ? count_rows(database, span_of(sql), error) : 0;
		if (faults != 0)
			return faults < 0 ? faults
					  : error_set(error, -EINVAL,
						      "the server's settings hide changes; set %s",
						      checks[i].cure);
	}
	return 0;
}

static bool is_listed(const char *list, struct span name) {
	for (size_t length; *list != '\0'; list += length + (list[length] == ',')) {
		length = strcspn(list, ",");
		if (span_equal((struct span){list, length}, name))
			return true;
	}
	return false;
}

// A comment can be on a statement in any database, so comments allow no filter at all.
static int check_filters(MYSQL *database, const struct sync_settings *settings,
			 struct error *error) {
	MYSQL_RES *result;
	int status = database_query(database, SPAN("SHOW MASTER STATUS"), &result, error);
	MYSQL_ROW row = status == 0 ? mysql_fetch_row(result) : NULL;
	const char *only = row && row[2] ? row[2] : "", *ignored = row && row[3] ? row[3] : "";
	bool hides = settings->mariadb.comments && (*only != '\0' || *ignored != '\0');
	for (size_t i = 0; i < settings->rule_count; i++)
		hides |= *only != '\0' ? !is_listed(only, settings->rules[i]->schema)
				       : is_listed(ignored, settings->rules[i]->schema);
	mysql_free_result(result);
	return hides ? error_set(
			       error, -EINVAL,
			       "binlog_do_db or binlog_ignore_db hides changes; remove it, or set "
			       "comments = no and let it pass the rules' databases")
		     : status;
}

static int judge_definition(const struct rule *rule, const char *text, struct error *error) {
	const char *table = rule->qualified_table;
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

static int refuse_view(MYSQL *database, const struct rule *rule, struct buffer sql,
		       struct error *error) {
	buffer_append(&sql, SPAN("SELECT 1 FROM information_schema.tables"));
	sql_append_table_match(&sql, rule);
	buffer_append(&sql, SPAN(" AND table_type = 'VIEW'"));
	int views = count_rows(database, buffer_span(&sql), error);
	return views <= 0 ? views
			  : error_set(error, -EINVAL,
				      "%s is a view; give rules to the tables under it",
				      rule->qualified_table);
}

static int check_definition(MYSQL *database, const struct rule *rule, struct buffer sql,
			    struct error *error) {
	buffer_append(&sql, SPAN("SHOW CREATE TABLE "));
	sql_append_table(&sql, rule);
	MYSQL_RES *result;
	int status = database_query(database, buffer_span(&sql), &result, error);
	MYSQL_ROW row = status == 0 ? mysql_fetch_row(result) : NULL;
	if (row != NULL)
		status = judge_definition(rule, row[1], error);
	mysql_free_result(result);
	return status;
}

// The names are compared as bytes, as they will be with those in the log.
static int check_columns(MYSQL *database, const struct rule *rule, struct buffer sql,
			 struct error *error) {
	buffer_append(&sql, SPAN("SELECT column_name, table_schema, table_name, data_type RLIKE "
				 "'^((tiny|small|medium|big)?int|(var)?(char|binary)|.*text|.*blob|"
				 "decimal|date|datetime|timestamp|year|enum)$' AND column_type NOT "
				 "RLIKE 'zerofill|compressed|mariadb-5' AND extra NOT LIKE "
				 "'%virtual%' FROM information_schema.columns"));
	sql_append_table_match(&sql, rule);
	MYSQL_RES *result;
	int status = database_query(database, buffer_span(&sql), &result, error);
	bool usable[COLUMN_SET_LIMIT] = {0}, is_spelt_alike = false;
	for (MYSQL_ROW row; status == 0 && (row = mysql_fetch_row(result)) != NULL;) {
		if (!span_equal(span_of(row[1]), rule->schema) ||
		    !span_equal(span_of(row[2]), rule->table))
			continue;
		is_spelt_alike = true;
		int slot = column_set_find(&rule->columns, span_of(row[0]));
		if (slot >= 0)
			usable[slot] = row[3][0] == '1';
	}
	mysql_free_result(result);
	if (status == 0 && !is_spelt_alike)
		return error_set(
			error, -EINVAL,
			"the log will not spell the table %s; write it as SHOW TABLES does",
			rule->qualified_table);
	for (size_t i = 0; i < rule->columns.count && status == 0; i++)
		if (!usable[i])
			return error_set(
				error, -EINVAL,
				"%s has no column '%.*s' that a template can use; check the "
				"name, or add a stored generated column of a text type",
				rule->qualified_table, SPAN_FORMAT(rule->columns.names[i]));
	return status;
}

int database_check(MYSQL *database, const struct sync_settings *settings, struct error *error) {
	int primaries = count_rows(database, SPAN("SHOW ALL SLAVES STATUS"), error);
	int status = primaries < 0 ? primaries
				   : check_variables(database, settings, primaries > 0, error);
	if (status == 0)
		status = check_filters(database, settings, error);
	char storage[SQL_LIMIT_BYTES];
	struct buffer sql = buffer_fixed(storage, sizeof(storage));
	for (size_t i = 0; i < settings->rule_count && status == 0; i++) {
		status = refuse_view(database, settings->rules[i], sql, error);
		if (status == 0)
			status = check_definition(database, settings->rules[i], sql, error);
		if (status == 0)
			status = check_columns(database, settings->rules[i], sql, error);
	}
	return status;
}
