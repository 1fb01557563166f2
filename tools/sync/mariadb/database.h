// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Connections and queries. A failure is -EAGAIN, or -EINVAL if somebody must change a setting.

#pragma once

#include "sync/settings.h"

#include <mysql.h>

// Results come in each column's own character set, and times in UTC, as in the binary log.
// End it with mysql_close(), also after a failure.
int database_open(MYSQL **database, const struct mariadb_settings *settings, struct error *error);

// Explains the connection's last failure.
int database_failed(MYSQL *database, struct error *error);

// With a `result`, it holds the rows on success and NULL otherwise.
int database_query(MYSQL *database, struct span sql, MYSQL_RES **result, struct error *error);

void sql_append_name(struct buffer *sql, struct span name);
void sql_append_table(struct buffer *sql, const struct rule *rule);

// Appends the condition that picks the rule's table from one in information_schema.
void sql_append_table_match(struct buffer *sql, const struct rule *rule);

// Fails if a setting of the server, or the definition of a table, would hide changes.
int database_check(MYSQL *database, const struct sync_settings *settings, struct error *error);
