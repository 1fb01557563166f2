// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A connection to PostgreSQL, and queries on it. A failure is -EAGAIN if another try may work, and
// -EINVAL if somebody must change a setting.

#pragma once

#include "sync/core/settings.h"

#include <libpq-fe.h>

struct connection {
	PGconn *handle;
	PGresult *result; // of the last query
};

// Values come in UTF-8, with dates as in ISO 8601 and times in UTC, both from queries and from the
// log. Close it also after a failure.
int connection_open(struct connection *connection, const struct sync_settings *settings,
		    bool is_replication, struct error *error);
void connection_close(struct connection *connection);

// Returns how many rows there are. `parameters` ends in NULL, and is NULL on a replication
// connection, which takes none.
int connection_query(struct connection *connection, const char *sql, const char *const *parameters,
		     struct error *error);
#define PARAMETERS(...) ((const char *const[]){__VA_ARGS__, NULL})

// Takes the outcome of a COPY or a stream that has given its last row.
int connection_end_copy(struct connection *connection, struct error *error);

// A value of the last query. It has no `data` if it is NULL, and otherwise ends in NUL.
struct span connection_value(const struct connection *connection, int row, int column);
bool connection_is_true(const struct connection *connection, int row, int column);

// Explains the connection's last failure.
int connection_failed(const struct connection *connection, struct error *error);

// A rule as the texts that queries about its table take. `columns` is for string_to_array() with
// chr(31), a byte that a rule's names do not have.
struct rule_texts {
	char schema[128], table[128];
	char columns[RULE_COLUMN_LIMIT * 128];
};
void rule_texts_of(struct rule_texts *texts, const struct rule *rule);
