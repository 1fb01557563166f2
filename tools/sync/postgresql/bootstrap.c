// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/postgresql/bootstrap.h"

#include "sync/delivery/scan.h"
#include "sync/postgresql/connection.h"

#include <errno.h>
#include <inttypes.h>

#define PRIMARY_COLUMN_LIMIT 32

// The columns of `description`.
enum description_field {
	FIELD_TABLE,
	FIELD_COLUMNS, // the rule's, in its order
	FIELD_PRIMARY_KEY,
	FIELD_ROWS, // an estimate
	FIELD_PRIMARY_COUNT,
	FIELD_HAS_COLUMNS,
};

// clang-format off
static const char description[] =
	"SELECT format('%I.%I', nspname, relname), "
	"  (SELECT string_agg(quote_ident(attname), ', ' ORDER BY place) "
	"    FROM unnest(string_to_array($3, chr(31))) WITH ORDINALITY used(name, place) "
	"    JOIN pg_attribute ON attrelid = c.oid AND lower(attname) = lower(name)), "
	"  (SELECT string_agg(quote_ident(attname), ', ' ORDER BY place) "
	"    FROM unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY key(number, place) "
	"    JOIN pg_attribute ON attrelid = c.oid AND attnum = number), "
	"  greatest(reltuples, 0)::bigint, indnkeyatts, "
	"  (SELECT bool_and(1 = (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid "
	"    AND lower(attname) = lower(name))) FROM unnest(string_to_array($3, chr(31))) name) "
	"FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
	"JOIN pg_index ON indrelid = c.oid AND indisprimary WHERE nspname = $1 AND relname = $2 ";
// clang-format on

struct reader {
	const struct rule *rule;
	struct connection connection; // its last result is the chunk before
	PGresult *table; // the row of `description`
	uint64_t primary_count;
	int last_count; // of the rows in the chunk before; 0 at the start
	struct buffer sql;
};

// Selects the rule's columns and then those of the primary key, after the chunk before.
static int query_chunk(struct reader *reader, uint64_t limit, struct error *error) {
	const char *key = PQgetvalue(reader->table, 0, FIELD_PRIMARY_KEY);
	const char *after[PRIMARY_COLUMN_LIMIT + 1] = {0};
	struct buffer *sql = &reader->sql;
	buffer_truncate(sql, 0);
	buffer_append_format(sql, "SELECT %s, %s FROM %s t",
			     PQgetvalue(reader->table, 0, FIELD_COLUMNS), key,
			     PQgetvalue(reader->table, 0, FIELD_TABLE));
	if (reader->last_count > 0) {
		buffer_append_format(sql, " WHERE (%s) > (", key);
		for (size_t i = 0; i < reader->primary_count; i++) {
			after[i] = connection_value(&reader->connection, reader->last_count - 1,
						    (int)(reader->rule->column_count + i))
					   .data;
			buffer_append_format(sql, "$%zu%s", i + 1,
					     i + 1 < reader->primary_count ? ", " : ")");
		}
	}
	buffer_append_format(sql, " ORDER BY %s LIMIT %" PRIu64 "%c", key, limit, '\0');
	return sql->overflowed ? error_set(error, -ENOMEM, "out of memory")
			       : connection_query(&reader->connection, sql->data, after, error);
}

static int read_chunk(void *context, struct scan *scan, uint64_t limit, struct error *error) {
	struct reader *reader = context;
	reader->last_count = query_chunk(reader, limit, error);
	int status = MIN(reader->last_count, 0);
	for (int number = 0; number < reader->last_count && status == 0; number++) {
		struct span row[RULE_COLUMN_LIMIT];
		for (size_t i = 0; i < reader->rule->column_count; i++)
			row[i] = connection_value(&reader->connection, number, (int)i);
		status = scan_add_row(scan, row, error);
	}
	return status;
}

// If a column were missing, the others would take its place in the templates.
static int describe_table(struct reader *reader, uint64_t *expected_rows, struct error *error) {
	struct connection *connection = &reader->connection;
	struct rule_texts texts;
	rule_texts_of(&texts, reader->rule);
	int count = connection_query(connection, description,
				     PARAMETERS(texts.schema, texts.table, texts.columns), error);
	if (count < 0)
		return count;
	if (count == 0 || !connection_is_true(connection, 0, FIELD_HAS_COLUMNS) ||
	    !span_to_unsigned(connection_value(connection, 0, FIELD_PRIMARY_COUNT),
			      &reader->primary_count) ||
	    reader->primary_count > PRIMARY_COLUMN_LIMIT)
		return error_set(error, -EAGAIN,
				 "%s lacks a primary key or one of the rule's columns",
				 reader->rule->qualified_table);
	span_to_unsigned(connection_value(connection, 0, FIELD_ROWS), expected_rows);
	reader->table = connection->result;
	connection->result = NULL;
	return 0;
}

int postgresql_scan(struct queues *queues, const struct rule *rule, struct error *error) {
	struct reader reader = {rule, .sql = buffer_growing(MEBIBYTE)};
	uint64_t expected_rows = 0;
	int status = connection_open(&reader.connection, queues->settings, false, error);
	if (status == 0)
		status = describe_table(&reader, &expected_rows, error);
	if (status == 0)
		status = scan_table(queues, rule, expected_rows, read_chunk, &reader, error);
	PQclear(reader.table);
	connection_close(&reader.connection);
	buffer_free(&reader.sql);
	return status;
}
