// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/requirements.h"

#include "sync/binlog/database.h"

#include <errno.h>
#include <mysqld_error.h>
#include <stdio.h>

#define SQL_LIMIT_BYTES (40 * KIBIBYTE)
// The first release of MySQL that has SHOW REPLICA STATUS.
#define MYSQL_8_0_22 80022

struct check {
	const struct sync_settings *settings;
	struct findings *findings;
	struct error *error;
	struct database database;
	bool is_mysql;
	bool is_replica;
	char account[512]; // as GRANT takes it
	struct buffer sql;
};

static int query(struct check *check, const char *sql) {
	return database_query(&check->database, span_of(sql), check->error);
}

static int query_about_table(struct check *check, const char *select, const struct rule *rule,
			     const char *rest) {
	buffer_truncate(&check->sql, 0);
	sql_append_about_table(&check->sql, select, rule, rest);
	return database_query(&check->database, buffer_span(&check->sql), check->error);
}

static void need_grant(struct check *check, const char *privilege) {
	findings_add(check->findings, FINDING_FAULT, ALL_KEYS,
		     "the account lacks a privilege; run: GRANT %s ON *.* TO %s", privilege,
		     check->account);
}

static int find_account(struct check *check) {
	int status =
		query(check, "SELECT CONCAT(QUOTE(LEFT(CURRENT_USER(), CHAR_LENGTH(CURRENT_USER()) "
			     "- LOCATE('@', REVERSE(CURRENT_USER())))), '@', "
			     "QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))");
	if (status == 0)
		snprintf(check->account, sizeof(check->account), "%s", check->database.row[0]);
	return status;
}

// No harmless statement needs this privilege, so it cannot be tried as the others are.
static int check_may_replicate(struct check *check) {
	int status = query(check, "SHOW GRANTS");
	bool may = false;
	for (MYSQL_ROW row; (row = check->database.row) != NULL;
	     database_next_row(&check->database))
		may |= strstr(row[0], "REPLICATION SLAVE") ||
		       strstr(row[0], "ALL PRIVILEGES ON *.*");
	if (status == 0 && !may)
		need_grant(check, "REPLICATION SLAVE");
	return status;
}

// A refusal on MySQL is named by check_filters(), which needs the same privilege.
static int find_whether_replica(struct check *check) {
	const char *sql = "SHOW ALL SLAVES STATUS";
	if (check->is_mysql)
		sql = mysql_get_server_version(check->database.connection) >= MYSQL_8_0_22
			      ? "SHOW REPLICA STATUS"
			      : "SHOW SLAVE STATUS";
	int status = query(check, sql);
	check->is_replica = check->database.row != NULL;
	if (status == -EINVAL && !check->is_mysql)
		need_grant(check, "SLAVE MONITOR");
	return status == -EINVAL ? 0 : status;
}

enum remedy {
	REMEDY_SET,
	REMEDY_RESTART,
	REMEDY_GTID_MODE, // which moves only one step at a time
};

struct variable {
	bool applies;
	enum finding_kind kind;
	const char *wrong_if;
	const char *wanted;
	enum remedy remedy;
	const char *reason;
};

static void need_variable(struct check *check, const struct variable *variable) {
	struct error remedy;
	if (variable->remedy == REMEDY_RESTART)
		error_describe(&remedy, "put it in the server's option file, and restart that");
	else if (variable->remedy == REMEDY_GTID_MODE)
		error_describe(&remedy, "run: SET PERSIST enforce_gtid_consistency=ON; SET PERSIST "
					"gtid_mode=OFF_PERMISSIVE; SET PERSIST "
					"gtid_mode=ON_PERMISSIVE; SET PERSIST gtid_mode=ON");
	else if (check->is_mysql)
		error_describe(&remedy, "run: SET PERSIST %s", variable->wanted);
	else
		error_describe(&remedy,
			       "put it in the server's option file, and run: SET GLOBAL %s",
			       variable->wanted);
	findings_add(check->findings, variable->kind, ALL_KEYS, "the server needs %s %s; %s",
		     variable->wanted, variable->reason, remedy.text);
}

static int check_variables(struct check *check) {
	bool has_rules = check->settings->rule_count > 0, mysql = check->is_mysql;
	bool comments = check->settings->database.has_directives;
	static const char for_crashes[] = "or else each crash of it flushes the caches";
	static const char for_comments[] = "to log comments, unless you set comments = no";
	// clang-format off
	const struct variable variables[] = {
		{true, FINDING_HIDES, "NOT @@log_bin", "log_bin", REMEDY_RESTART, "to keep a log"},
		{mysql, FINDING_HIDES, "@@gtid_mode <> 'ON'", "gtid_mode=ON", REMEDY_GTID_MODE,
		 "for positions"},
		{has_rules, FINDING_FAULT, "@@global.binlog_format <> 'ROW'", "binlog_format=ROW",
		 REMEDY_SET, "to log rows"},
		{has_rules, FINDING_FAULT, "@@global.binlog_row_image <> 'FULL'",
		 "binlog_row_image=FULL", REMEDY_SET, "to log every column"},
		{has_rules, FINDING_FAULT, "@@binlog_row_metadata <> 'FULL'",
		 "binlog_row_metadata=FULL", REMEDY_SET, "to log the columns' names"},
		{comments && !mysql, FINDING_HIDES, "NOT @@global.binlog_annotate_row_events",
		 "binlog_annotate_row_events=ON", REMEDY_SET, for_comments},
		{comments && mysql, FINDING_HIDES, "NOT @@global.binlog_rows_query_log_events",
		 "binlog_rows_query_log_events=ON", REMEDY_SET, for_comments},
		{comments && !mysql && check->is_replica, FINDING_HIDES,
		 "NOT @@replicate_annotate_row_events", "replicate_annotate_row_events=ON",
		 REMEDY_RESTART, for_comments},
		{check->is_replica, FINDING_HIDES, "NOT @@log_slave_updates",
		 mysql ? "log_replica_updates=ON" : "log_slave_updates=ON", REMEDY_RESTART,
		 "to log its primary's writes"},
		{!check->is_replica && !mysql, FINDING_HIDES,
		 "NOT @@log_slave_updates AND EXISTS (SELECT 1 FROM information_schema.global_variables"
		 " WHERE variable_name = 'wsrep_on' AND variable_value = 'ON')",
		 "log_slave_updates=ON", REMEDY_RESTART, "to log the writes of other Galera nodes"},
		{true, FINDING_ADVICE, "@@sync_binlog <> 1", "sync_binlog=1", REMEDY_SET,
		 for_crashes},
		{true, FINDING_ADVICE, "@@innodb_flush_log_at_trx_commit NOT IN (1, 3)",
		 "innodb_flush_log_at_trx_commit=1", REMEDY_SET, for_crashes},
	};
	// clang-format on
	int status = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(variables) && status == 0; i++) {
		if (!variables[i].applies)
			continue;
		char sql[256];
		snprintf(sql, sizeof(sql), "SELECT 1 FROM DUAL WHERE %s", variables[i].wrong_if);
		status = query(check, sql);
		if (check->database.row != NULL)
			need_variable(check, &variables[i]);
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
static int check_filters(struct check *check) {
	const struct sync_settings *settings = check->settings;
	int status = database_query_log_status(&check->database, check->error);
	if (status == -EINVAL)
		need_grant(check, check->is_mysql ? "REPLICATION CLIENT" : "BINLOG MONITOR");
	MYSQL_ROW row = check->database.row;
	struct span only = span_of(row && row[2] ? row[2] : "");
	struct span ignored = span_of(row && row[3] ? row[3] : "");
	if (settings->database.has_directives && (only.length > 0 || ignored.length > 0))
		findings_add(check->findings, FINDING_HIDES, ALL_KEYS,
			     "binlog_do_db or binlog_ignore_db hides changes; remove it, or set "
			     "comments = no");
	for (size_t i = 0; i < settings->rule_count; i++) {
		const struct rule *rule = settings->rules[i];
		if (only.length > 0 ? !is_listed(only, rule->schema)
				    : is_listed(ignored, rule->schema))
			findings_add(check->findings, FINDING_HIDES, i,
				     "binlog_do_db or binlog_ignore_db hides changes to %s; let it "
				     "pass that database",
				     rule->qualified_table);
	}
	return status == -EINVAL ? 0 : status;
}

static bool has_cascade(const char *definition) {
	for (const char *line = definition; (line = strstr(line, "\n  CONSTRAINT "));) {
		size_t length = strcspn(++line, "\n");
		if (memmem(line, length, " FOREIGN KEY ", 13) &&
		    (memmem(line, length, " CASCADE", 8) || memmem(line, length, " SET NULL", 9)))
			return true;
	}
	return false;
}

// `text` is what SHOW CREATE TABLE gives, and `quoted` the table's name as SQL takes it.
static void check_definition(struct findings *findings, const struct rule *rule, const char *text,
			     struct span quoted) {
	const char *table = rule->qualified_table;
	if (rule->action == ACTION_UPDATE && strstr(text, " WITH SYSTEM VERSIONING") != NULL)
		findings_add(findings, FINDING_HIDES, rule->index,
			     "%s logs its history as rows; use action = invalidate", table);
	// The log does not give the width of such a column, so no row of the table can be read.
	if (strstr(text, ") /* mariadb-5.3 */") != NULL)
		findings_add(findings, FINDING_HIDES, rule->index,
			     "%s has fractions of a second in MariaDB 5.3's format; run: ALTER "
			     "TABLE %.*s FORCE",
			     table, SPAN_FORMAT(quoted));
	if (rule->bootstrap && strstr(text, "\n  PRIMARY KEY (") == NULL)
		findings_add(findings, FINDING_FAULT, rule->index,
			     "a bootstrap needs a primary key; add one to %s", table);
	if (!rule->allow_cascades && has_cascade(text))
		findings_add(findings, FINDING_HIDES, rule->index,
			     "a foreign key changes %s without a trace in the log; drop its "
			     "CASCADE or SET NULL, or set allow-cascades = yes",
			     table);
}

// The server may find a table under another letter case. rows.c compares the names in the log byte
// for byte, and would then never see a change, so this compares them in the same way.
static int check_columns(struct check *check, const struct rule *rule) {
	int status = query_about_table(
		check,
		"SELECT column_name, table_schema, table_name, data_type RLIKE "
		"'^((tiny|small|medium|big)?int|(var)?(char|binary)|.*text|.*blob|"
		"decimal|date|datetime|timestamp|year|enum)$' AND column_type NOT "
		"RLIKE 'zerofill|compressed|mariadb-5' AND LOWER(extra) NOT LIKE "
		"'%virtual%' FROM information_schema.columns",
		rule, "");
	bool usable[RULE_COLUMN_LIMIT] = {0}, is_spelt_alike = false;
	for (MYSQL_ROW row; (row = check->database.row) != NULL;
	     database_next_row(&check->database)) {
		if (!span_equal(span_of(row[1]), rule->schema) ||
		    !span_equal(span_of(row[2]), rule->table))
			continue;
		is_spelt_alike = true;
		int index = rule_find_column(rule, span_of(row[0]));
		if (index >= 0)
			usable[index] = row[3][0] == '1';
	}
	if (status == 0 && !is_spelt_alike)
		findings_add(check->findings, FINDING_HIDES, rule->index,
			     "the log will not spell the table %s; write it as SHOW TABLES does",
			     rule->qualified_table);
	for (size_t i = 0; i < rule->column_count && is_spelt_alike; i++)
		if (!usable[i])
			findings_add(check->findings, FINDING_FAULT, rule->index,
				     "%s has no column '%.*s' that a template can use; check the "
				     "name, or add a stored generated column of a text type",
				     rule->qualified_table, SPAN_FORMAT(rule->columns[i]));
	return status;
}

static int check_table(struct check *check, const struct rule *rule) {
	int status = query_about_table(check, "SELECT 1 FROM information_schema.tables", rule,
				       " AND table_type = 'VIEW'");
	if (check->database.row != NULL)
		findings_add(check->findings, FINDING_HIDES, rule->index,
			     "%s is a view; give rules to the tables under it",
			     rule->qualified_table);
	if (status < 0 || check->database.row != NULL)
		return status;
	struct span show = SPAN("SHOW CREATE TABLE ");
	buffer_truncate(&check->sql, 0);
	buffer_append(&check->sql, show);
	sql_append_table(&check->sql, rule);
	struct span quoted = span_skip(buffer_span(&check->sql), show.length);
	status = database_query(&check->database, buffer_span(&check->sql), check->error);
	if (status == 0) {
		check_definition(check->findings, rule, check->database.row[1], quoted);
		return check_columns(check, rule);
	}
	if (status != -EINVAL)
		return status;
	// If the name is mistyped, the table that was meant goes unwatched.
	if (mysql_errno(check->database.connection) == ER_TABLEACCESS_DENIED_ERROR)
		findings_add(check->findings, FINDING_HIDES, rule->index,
			     "the account cannot see a table %s, so check its name or grant it; "
			     "run: GRANT SELECT ON %.*s TO %s",
			     rule->qualified_table, SPAN_FORMAT(quoted), check->account);
	else
		findings_add(check->findings, FINDING_HIDES, rule->index, "%s", check->error->text);
	return 0;
}

static int find_end(struct check *check) {
	int status = query(check, check->is_mysql ? "SELECT @@global.gtid_executed"
						  : "SELECT @@gtid_binlog_pos");
	if (status == 0)
		position_parse(&check->findings->end, check->settings->source,
			       span_of(check->database.row[0]));
	return status;
}

int requirements_check(const struct sync_settings *settings, struct findings *findings,
		       struct error *error) {
	static int (*const steps[])(struct check *) = {
		find_account,    check_may_replicate, find_whether_replica,
		check_variables, check_filters,
	};
	char storage[SQL_LIMIT_BYTES];
	struct check check = {settings, findings, error,
			      .is_mysql = settings->source == SOURCE_MYSQL,
			      .sql = buffer_fixed(storage, sizeof(storage))};
	int status = database_open(&check.database, settings, error);
	for (size_t i = 0; i < ARRAY_LENGTH(steps) && status == 0; i++)
		status = steps[i](&check);
	for (size_t i = 0; i < settings->rule_count && status == 0; i++)
		status = check_table(&check, settings->rules[i]);
	if (status == 0)
		status = find_end(&check);
	database_close(&check.database);
	return status;
}
