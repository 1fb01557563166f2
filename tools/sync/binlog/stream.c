// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/stream.h"

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <mysqld_error.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#define FIRST_EVENT_OFFSET 4
// MySQL's own command, which the connector's header leaves out.
#define COM_BINLOG_DUMP_GTID 30
#define DUMP_NON_BLOCKING 1
#define END_OF_STREAM 0xfe

// The server drops a replica when another connects with the same id, so each daemon needs its own.
static unsigned replica_id(const struct sync_settings *settings) {
	if (settings->database.server_id != 0)
		return (unsigned)settings->database.server_id;
	char identity[HOST_NAME_MAX + 1 + PATH_MAX] = "";
	gethostname(identity, HOST_NAME_MAX);
	if (realpath(settings->position_path, identity + strlen(identity)) == NULL)
		return INT32_MAX;
	return (unsigned)crc32_z(0, (const Bytef *)identity, strlen(identity)) | 1U << 31;
}

static void append_le(struct buffer *packet, uint64_t number, size_t bytes) {
	number = htole64(number);
	buffer_append(packet, (struct span){(const char *)&number, bytes});
}

// Frees the packet.
static int send_command(struct database *stream, int command, struct buffer *packet,
			struct error *error) {
	MYSQL *connection = stream->connection;
	int status = 0;
	if (packet->overflowed)
		status = error_set(error, -ENOMEM, "out of memory");
	else if (connection->methods->db_command(connection, command, packet->data, packet->length,
						 true, NULL) != 0)
		status = database_failed(stream, error);
	buffer_free(packet);
	return status;
}

// Capability 4 asks MariaDB for GTID events. MySQL renamed its variables in 8.0.26.
static int describe_replica(struct database *stream, bool has_checksums, struct error *error) {
	char sql[512];
	snprintf(sql, sizeof(sql),
		 "SET @mariadb_slave_capability = 4, @master_heartbeat_period = 100000000, "
		 "@source_heartbeat_period = 100000000, @master_binlog_checksum = '%s', "
		 "@source_binlog_checksum = '%s'",
		 has_checksums ? "CRC32" : "NONE", has_checksums ? "CRC32" : "NONE");
	return database_query(stream, span_of(sql), error);
}

static int request_file(struct database *stream, unsigned id, const char *file, uint64_t offset,
			uint64_t flags, struct error *error) {
	struct buffer packet = buffer_growing(MEBIBYTE);
	append_le(&packet, MAX(offset, FIRST_EVENT_OFFSET), 4);
	append_le(&packet, flags, 2);
	append_le(&packet, id, 4);
	buffer_append(&packet, span_of(file));
	return send_command(stream, COM_BINLOG_DUMP, &packet, error);
}

static int request_from_mariadb(struct database *stream, unsigned id,
				const struct position *position, struct error *error) {
	char sql[POSITION_TEXT_BYTES + 64];
	snprintf(sql, sizeof(sql), "SET @slave_connect_state = '%s'",
		 position_format(position, SOURCE_MARIADB).text);
	int status = database_query(stream, span_of(sql), error);
	return status < 0 ? status
			  : request_file(stream, id, "", 0, MARIADB_RPL_BINLOG_SEND_ANNOTATE_ROWS,
					 error);
}

// The set is a count, and then that many origins with their intervals. An origin may be repeated,
// so each here has one interval. A set with tags has a 1 in the first and the last byte of its
// count.
static void append_gtid_set(struct buffer *packet, const struct position *position) {
	bool has_tags = false;
	for (size_t i = 0; i < position->count; i++)
		has_tags |= position->last[i].origin.tag[0] != '\0';
	append_le(packet, has_tags ? 1ULL << 56 | position->count << 8 | 1 : position->count, 8);
	for (const struct commit_id *entry = position->last;
	     entry < position->last + position->count; entry++) {
		const struct gtid_origin *origin = &entry->origin;
		struct span tag = {origin->tag, strnlen(origin->tag, sizeof(origin->tag))};
		buffer_append(packet,
			      (struct span){(const char *)origin->uuid, sizeof(origin->uuid)});
		append_le(packet, tag.length << 1, has_tags);
		buffer_append(packet, tag);
		append_le(packet, 1, 8);
		append_le(packet, entry->first, 8);
		append_le(packet, entry->sequence + 1, 8);
	}
}

static int request_from_mysql(struct database *stream, unsigned id, const struct position *position,
			      struct error *error) {
	struct buffer packet = buffer_growing(MEBIBYTE), set = buffer_growing(MEBIBYTE);
	append_gtid_set(&set, position);
	append_le(&packet, 0, 2); // flags
	append_le(&packet, id, 4);
	append_le(&packet, 0, 4); // the length of a file's name
	append_le(&packet, FIRST_EVENT_OFFSET, 8);
	append_le(&packet, set.length, 4);
	if (set.data != NULL)
		buffer_append(&packet, buffer_span(&set));
	packet.overflowed |= set.overflowed;
	buffer_free(&set);
	return send_command(stream, COM_BINLOG_DUMP_GTID, &packet, error);
}

int stream_follow(struct database *stream, const struct sync_settings *settings,
		  const struct position *position, bool has_checksums, struct error *error) {
	int status = describe_replica(stream, has_checksums, error);
	if (status < 0)
		return status;
	return (stream->kind == SOURCE_MYSQL ? request_from_mysql : request_from_mariadb)(
		stream, replica_id(settings), position, error);
}

int stream_read_file(struct database *stream, const struct sync_settings *settings,
		     const char *file, uint64_t offset, bool has_checksums, struct error *error) {
	int status = describe_replica(stream, has_checksums, error);
	return status < 0 ? status
			  : request_file(stream, replica_id(settings), file, offset,
					 DUMP_NON_BLOCKING, error);
}

// A packet of the stream is a zero byte and then one event.
int stream_take_event(struct database *stream, struct span *event, struct error *error) {
	MYSQL *connection = stream->connection;
	unsigned long length = mysql_net_read_packet(connection);
	if (length != packet_error && length > 0 && connection->net.read_pos[0] == 0) {
		*event = (struct span){(const char *)connection->net.read_pos + 1, length - 1};
		return 0;
	}
	int status = database_failed(stream, error);
	if (length != packet_error)
		return length > 0 && connection->net.read_pos[0] == END_OF_STREAM ? -ENOENT
										  : status;
	if (status == -EAGAIN && mysql_errno(connection) == ER_MASTER_FATAL_ERROR_READING_BINLOG)
		return error_set(
			error, -ESTALE,
			"the binary log no longer has what follows the saved position (%.200s)",
			mysql_error(connection));
	return status;
}
