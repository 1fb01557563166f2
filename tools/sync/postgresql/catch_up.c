// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/postgresql/catch_up.h"

#include "sync/core/cursor.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>

#define LEAST_BYTES (4 * MEBIBYTE)
// Of WAL. The server keeps a chunk's messages in a temporary file before it sends the first.
#define CHUNK_BYTES (128 * MEBIBYTE)
// The stream decodes all this WAL again, to skip it. That is repaid only if it has many messages.
#define BYTES_PER_MESSAGE_LIMIT 1024
#define COPY_NAME "'memlane_sync_copy_' || pg_backend_pid()"
// A signature, flags and a length, before the first row of a binary COPY.
#define COPY_HEADER_BYTES 19
#define COPY_END UINT16_MAX

static int take_row(struct catch_up *catch_up, struct span bytes, bool is_first,
		    struct error *error) {
	struct cursor row = cursor_over(bytes);
	cursor_take(&row, is_first ? COPY_HEADER_BYTES : 0);
	if (cursor_be(&row, 2) == COPY_END)
		return 0;
	return catch_up->take(catch_up->context, cursor_take(&row, cursor_be(&row, 4)), error);
}

// Counts the rows.
static int take_rows(struct catch_up *catch_up, uint64_t *count, struct error *error) {
	PGconn *handle = catch_up->connection.handle;
	struct pollfd input = {.fd = PQsocket(handle), .events = POLLIN};
	int status = 0;
	while (status == 0 && !catch_up->shutdown->requested) {
		char *bytes = NULL;
		int length = PQgetCopyData(handle, &bytes, true);
		if (length < 0)
			return 0;
		if (length > 0)
			status = take_row(catch_up, (struct span){bytes, (size_t)length},
					  (*count)++ == 0, error);
		else if (poll(&input, 1, SHUTDOWN_POLL_MS) > 0 && !PQconsumeInput(handle))
			status = connection_failed(&catch_up->connection, error);
		PQfreemem(bytes);
	}
	return status < 0 ? status : -ECANCELED;
}

// Returns whether the server gave the chunk. If it refuses, the stream will tell why.
static int read_chunk(struct catch_up *catch_up, uint64_t end_lsn, uint64_t *count,
		      struct error *error) {
	struct connection *connection = &catch_up->connection;
	char sql[512];
	snprintf(sql, sizeof(sql),
		 "COPY (SELECT data FROM pg_logical_slot_get_binary_changes(" COPY_NAME
		 ", '0/0'::pg_lsn + %" PRIu64 ", NULL, 'proto_version', '1', 'publication_names', "
		 "'%s', 'messages', '%s')) TO STDOUT BINARY",
		 end_lsn, catch_up->settings->database.publication,
		 catch_up->settings->database.has_directives ? "true" : "false");
	if (connection_query(connection, sql, NULL, error) < 0)
		return false;
	int status = take_rows(catch_up, count, error);
	if (status < 0)
		return status;
	status = connection_end_copy(connection, error);
	// After an error among the rows, half a transaction may have been taken.
	if (status < 0)
		return *count > 0 ? -EAGAIN : false;
	return true;
}

// Each chunk is decoded from the slot's restart_lsn, which a long transaction or a busy server
// leaves far behind.
static bool restarts_nearby(struct connection *connection, struct error *error) {
	char sql[256];
	snprintf(sql, sizeof(sql),
		 "SELECT FROM pg_replication_slots WHERE slot_name = " COPY_NAME
		 " AND confirmed_flush_lsn - restart_lsn < %llu",
		 CHUNK_BYTES);
	return connection_query(connection, sql, NULL, error) > 0;
}

static int read_chunks(struct catch_up *catch_up, uint64_t lsn, uint64_t end_lsn,
		       struct error *error) {
	while (restarts_nearby(&catch_up->connection, error)) {
		uint64_t count = 0;
		lsn = MIN(lsn + CHUNK_BYTES, end_lsn);
		int status = lsn == end_lsn ? catch_up->nears_end(catch_up->context, error) : 0;
		if (status == 0)
			status = read_chunk(catch_up, lsn, &count, error);
		if (status <= 0 || lsn == end_lsn)
			return status;
		if (count < CHUNK_BYTES / BYTES_PER_MESSAGE_LIMIT)
			break;
	}
	return false;
}

// The copy of the slot ends with the connection.
int catch_up_run(struct catch_up *catch_up, uint64_t from_lsn, uint64_t end_lsn,
		 struct error *error) {
	if (end_lsn < from_lsn + LEAST_BYTES)
		return false;
	struct connection *connection = &catch_up->connection;
	char sql[256];
	snprintf(sql, sizeof(sql),
		 "SET statement_timeout = 0; SET client_connection_check_interval = 1000; "
		 "SELECT pg_copy_logical_replication_slot('%s', " COPY_NAME ", true)",
		 catch_up->settings->database.slot);
	// The server may have no connection or slot to spare.
	bool has_copy = connection_open(connection, catch_up->settings, false, error) == 0 &&
			connection_query(connection, sql, NULL, error) > 0;
	int status = has_copy ? read_chunks(catch_up, from_lsn, end_lsn, error) : false;
	connection_close(connection);
	return status;
}
