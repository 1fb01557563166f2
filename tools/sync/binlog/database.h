// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A connection to MariaDB or MySQL, and queries on it. A failure is -EAGAIN if another try may
// work, and -EINVAL if somebody must change a setting.

#pragma once

#include "sync/core/settings.h"

#include <mysql.h>

struct database {
	MYSQL *connection;
	enum source_kind kind;
	MYSQL_RES *result; // of the last query
	MYSQL_ROW row; // the current one; NULL after the last, or after a failure
};

// Results come in each column's own character set, and times in UTC, as in the binary log. Close
// it also after a failure.
int database_open(struct database *database, const struct sync_settings *settings,
		  struct error *error);
void database_close(struct database *database);

// Runs a statement, and makes its first row the current one. Rows last until the next query.
int database_query(struct database *database, struct span sql, struct error *error);
void database_next_row(struct database *database);

// The row has the name of the log's last file, its length, binlog_do_db and binlog_ignore_db. There
// is none if the log is off.
int database_query_log_status(struct database *database, struct error *error);

// Explains the connection's last failure.
int database_failed(struct database *database, struct error *error);

void sql_append_name(struct buffer *sql, struct span name);
void sql_append_table(struct buffer *sql, const struct rule *rule);

// Appends `select`, then a WHERE that picks the rule's table in information_schema, then `rest`.
void sql_append_about_table(struct buffer *sql, const char *select, const struct rule *rule,
			    const char *rest);
