// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/postgresql/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define SESSION_OPTIONS                                                                      \
	"-c DateStyle=ISO -c TimeZone=UTC -c IntervalStyle=postgres -c bytea_output=hex -c " \
	"extra_float_digits=1 -c row_security=off -c statement_timeout=10s"

// Of several lines, the first has the cause.
static int describe_failure(const struct connection *connection, int status, struct error *error) {
	const char *text = PQerrorMessage(connection->handle);
	if (*text == '\0')
		text = "the server ended the stream";
	return error_set(error, status, "postgresql: %.*s", (int)strcspn(text, "\n"), text);
}

// Class 42 has missing objects and privileges.
int connection_failed(const struct connection *connection, struct error *error) {
	const char *state = PQresultErrorField(connection->result, PG_DIAG_SQLSTATE);
	return describe_failure(connection,
				state && strncmp(state, "42", 2) == 0 ? -EINVAL : -EAGAIN, error);
}

static void log_notice(UNUSED void *context, const char *text) {
	log_warning("postgresql: %.*s", (int)strcspn(text, "\n"), text);
}

int connection_open(struct connection *connection, const struct sync_settings *settings,
		    bool is_replication, struct error *error) {
	const struct database_settings *database = &settings->database;
	char password[PASSWORD_LIMIT_BYTES], port[8];
	if (sync_settings_read_password(settings, password, error) < 0)
		return -EINVAL;
	// libpq takes a directory for a socket's only if its path is absolute.
	char *socket = database->socket_path ? realpath(database->socket_path, NULL) : NULL;
	if (database->socket_path != NULL && socket == NULL)
		return error_set(error, -EAGAIN, "cannot find %s: %m; check socket",
				 database->socket_path);
	snprintf(port, sizeof(port), "%" PRIu64, database->port);
	// clang-format off
	const char *const pairs[][2] = {
		{"host", socket != NULL ? socket : database->host},
		{"port", port},
		{"dbname", database->name},
		{"user", database->user},
		{"password", password},
		{"sslmode", database->tls_ca_path != NULL ? "verify-full" : NULL},
		{"sslrootcert", database->tls_ca_path},
		{"replication", is_replication ? "database" : "false"},
		{"application_name", "memlane-sync"},
		{"client_encoding", "UTF8"},
		{"options", SESSION_OPTIONS},
		{"connect_timeout", "10"},
		{"keepalives_idle", "5"},
		{"keepalives_interval", "1"},
		{"tcp_user_timeout", "10000"},
	};
	// clang-format on
	const char *names[ARRAY_LENGTH(pairs) + 1] = {0}, *values[ARRAY_LENGTH(pairs) + 1] = {0};
	for (size_t i = 0; i < ARRAY_LENGTH(pairs); i++) {
		names[i] = pairs[i][0];
		values[i] = pairs[i][1];
	}
	connection->handle = PQconnectdbParams(names, values, false);
	PQsetNoticeProcessor(connection->handle, log_notice, NULL);
	int status = 0;
	// A server that is up has refused the account, the password or the database.
	if (PQstatus(connection->handle) != CONNECTION_OK)
		status = describe_failure(
			connection,
			PQpingParams(names, values, false) == PQPING_OK ? -EINVAL : -EAGAIN, error);
	explicit_bzero(password, sizeof(password));
	free(socket);
	return status;
}

void connection_close(struct connection *connection) {
	PQclear(connection->result);
	PQfinish(connection->handle);
}

int connection_query(struct connection *connection, const char *sql, const char *const *parameters,
		     struct error *error) {
	int count = 0;
	while (parameters != NULL && parameters[count] != NULL)
		count++;
	// The parameters may be values of the last result.
	PGresult *result = count == 0 ? PQexec(connection->handle, sql)
				      : PQexecParams(connection->handle, sql, count, NULL,
						     parameters, NULL, NULL, 0);
	PQclear(connection->result);
	connection->result = result;
	ExecStatusType status = PQresultStatus(result);
	return status == PGRES_TUPLES_OK || status == PGRES_COPY_BOTH || status == PGRES_COPY_OUT
		       ? PQntuples(result)
		       : connection_failed(connection, error);
}

int connection_end_copy(struct connection *connection, struct error *error) {
	PQclear(connection->result);
	connection->result = PQgetResult(connection->handle);
	return PQresultStatus(connection->result) == PGRES_COMMAND_OK
		       ? 0
		       : connection_failed(connection, error);
}

struct span connection_value(const struct connection *connection, int row, int column) {
	const PGresult *result = connection->result;
	return PQgetisnull(result, row, column)
		       ? (struct span){0}
		       : (struct span){PQgetvalue(result, row, column),
				       (size_t)PQgetlength(result, row, column)};
}

bool connection_is_true(const struct connection *connection, int row, int column) {
	return span_equal(connection_value(connection, row, column), SPAN("t"));
}

void rule_texts_of(struct rule_texts *texts, const struct rule *rule) {
	snprintf(texts->schema, sizeof(texts->schema), "%.*s", SPAN_FORMAT(rule->schema));
	snprintf(texts->table, sizeof(texts->table), "%.*s", SPAN_FORMAT(rule->table));
	struct buffer list = buffer_fixed(texts->columns, sizeof(texts->columns) - 1);
	for (size_t i = 0; i < rule->column_count; i++)
		buffer_append_format(&list, "%s%.*s", i > 0 ? "\x1f" : "",
				     (int)MIN(rule->columns[i].length, 100), rule->columns[i].data);
	texts->columns[list.length] = '\0';
}
