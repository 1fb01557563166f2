// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/database.h"

#include <errno.h>
#include <mysqld_error.h>
#include <stdio.h>

#define TIMEOUT_S 10
// The first release of MySQL that has SHOW BINARY LOG STATUS.
#define MYSQL_8_2 80200

int database_failed(struct database *database, struct error *error) {
	const char *text = mysql_error(database->connection),
		   *name = sync_source_name(database->kind);
	unsigned code = mysql_errno(database->connection);
	// MySQL has no code of its own for this.
	if (code == ER_SLAVE_SAME_ID || strstr(text, "the same server_uuid") != NULL)
		return error_set(error, -EINVAL, "%s: %.300s; give this daemon its own server-id",
				 name, text);
	switch (code) {
	case ER_ACCESS_DENIED_ERROR:
	case ER_ACCESS_DENIED_NO_PASSWORD_ERROR:
		return error_set(error, -EINVAL, "%s: %s; check user and password-file", name,
				 text);
	case ER_SPECIFIC_ACCESS_DENIED_ERROR:
	case ER_TABLEACCESS_DENIED_ERROR:
	case ER_COLUMNACCESS_DENIED_ERROR:
	case ER_DBACCESS_DENIED_ERROR:
		return error_set(error, -EINVAL, "%s: %s; see memlane-sync --check-config", name,
				 text);
	case ER_NO_SUCH_TABLE:
	case ER_BAD_DB_ERROR:
	case ER_BAD_FIELD_ERROR:
		return error_set(error, -EINVAL, "%s: %s; correct the rule", name, text);
	default:
		return error_set(error, -EAGAIN, "%s: %s", name,
				 *text != '\0' ? text : "the server ended the stream");
	}
}

// The two servers' GTIDs differ, so a position of one means nothing to the other.
static int set_up_session(struct database *database, struct error *error) {
	enum source_kind kind =
		mariadb_connection(database->connection) ? SOURCE_MARIADB : SOURCE_MYSQL;
	if (kind != database->kind)
		return error_set(
			error, -EINVAL, "the server is version %.40s; put its settings under [%s]",
			mysql_get_server_info(database->connection), sync_source_name(kind));
	int status =
		database_query(database,
			       SPAN("SET character_set_results = binary, time_zone = '+00:00', "
				    "sql_mode = '', autocommit = 1, wait_timeout = 31536000"),
			       error);
	return status < 0 ? status
			  : database_query(
				    database,
				    SPAN("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"),
				    error);
}

int database_open(struct database *database, const struct sync_settings *all_settings,
		  struct error *error) {
	const struct database_settings *settings = &all_settings->database;
	database->kind = all_settings->source;
	MYSQL *handle = database->connection = mysql_init(NULL);
	if (handle == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	char password[PASSWORD_LIMIT_BYTES];
	if (sync_settings_read_password(all_settings, password, error) < 0)
		return -EINVAL;
	mysql_options(handle, MYSQL_OPT_CONNECT_TIMEOUT, &(unsigned){TIMEOUT_S});
	mysql_options(handle, MYSQL_OPT_READ_TIMEOUT, &(unsigned){TIMEOUT_S});
	mysql_options(handle, MYSQL_OPT_WRITE_TIMEOUT, &(unsigned){TIMEOUT_S});
	mysql_options(handle, MYSQL_OPT_LOCAL_INFILE, &(unsigned){false});
	mysql_options(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
	mysql_options(
		handle, MYSQL_OPT_PROTOCOL,
		&(unsigned){settings->socket_path ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP});
	if (settings->tls_ca_path != NULL) {
		mysql_options(handle, MYSQL_OPT_SSL_CA, settings->tls_ca_path);
		mysql_options(handle, MYSQL_OPT_SSL_ENFORCE, &(my_bool){true});
		mysql_options(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &(my_bool){true});
	}
	bool connected =
		mysql_real_connect(handle, settings->socket_path ? "localhost" : settings->host,
				   settings->user, password, NULL, (unsigned)settings->port,
				   settings->socket_path, 0) != NULL;
	explicit_bzero(password, sizeof(password));
	return connected ? set_up_session(database, error) : database_failed(database, error);
}

void database_close(struct database *database) {
	mysql_free_result(database->result);
	mysql_close(database->connection);
}

int database_query(struct database *database, struct span sql, struct error *error) {
	MYSQL *connection = database->connection;
	mysql_free_result(database->result);
	database->result = NULL;
	database->row = NULL;
	if (mysql_real_query(connection, sql.data, sql.length) != 0)
		return database_failed(database, error);
	if (mysql_field_count(connection) == 0)
		return 0;
	database->result = mysql_store_result(connection);
	if (database->result == NULL)
		return database_failed(database, error);
	database_next_row(database);
	return 0;
}

void database_next_row(struct database *database) {
	database->row = mysql_fetch_row(database->result);
}

int database_query_log_status(struct database *database, struct error *error) {
	bool is_new = database->kind == SOURCE_MYSQL &&
		      mysql_get_server_version(database->connection) >= MYSQL_8_2;
	return database_query(database,
			      is_new ? SPAN("SHOW BINARY LOG STATUS") : SPAN("SHOW MASTER STATUS"),
			      error);
}

void sql_append_name(struct buffer *sql, struct span name) {
	buffer_append(sql, SPAN("`"));
	for (size_t i = 0; i < name.length; i++)
		buffer_append(sql,
			      name.data[i] == '`' ? SPAN("``") : (struct span){&name.data[i], 1});
	buffer_append(sql, SPAN("`"));
}

void sql_append_table(struct buffer *sql, const struct rule *rule) {
	sql_append_name(sql, rule->schema);
	buffer_append(sql, SPAN("."));
	sql_append_name(sql, rule->table);
}

// A hexadecimal literal needs no escapes.
static void append_text(struct buffer *sql, struct span text) {
	buffer_append(sql, SPAN("_utf8mb4 X'"));
	for (size_t i = 0; i < text.length; i++)
		buffer_append_format(sql, "%02x", (unsigned char)text.data[i]);
	buffer_append(sql, SPAN("'"));
}

void sql_append_about_table(struct buffer *sql, const char *select, const struct rule *rule,
			    const char *rest) {
	buffer_append_format(sql, "%s WHERE table_schema = ", select);
	append_text(sql, rule->schema);
	buffer_append(sql, SPAN(" AND table_name = "));
	append_text(sql, rule->table);
	buffer_append(sql, span_of(rest));
}
