// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What every event of the binary log begins with.

#pragma once

#include "sync/binlog/compression.h"

#include <mysql.h>

#include <mariadb_rpl.h>

#define CHECKSUM_BYTES 4

// MySQL's own types, which the connector's header leaves out.
#define TRANSACTION_PAYLOAD_EVENT 40
#define GTID_TAGGED_LOG_EVENT 42

struct log_event {
	uint64_t time_s; // 0 if the server made it up for the stream
	uint8_t type;
	uint32_t server_id;
	uint64_t end_offset; // in its file; 0 if the server left it out
	uint64_t flags;
	struct cursor body;
};

static inline struct log_event event_of(struct span bytes) {
	struct log_event event = {.body = cursor_over(bytes)};
	event.time_s = cursor_le(&event.body, 4);
	event.type = (uint8_t)cursor_le(&event.body, 1);
	event.server_id = (uint32_t)cursor_le(&event.body, 4);
	cursor_take(&event.body, 4); // length
	event.end_offset = cursor_le(&event.body, 4);
	event.flags = cursor_le(&event.body, 2);
	return event;
}

// A place in one server's own log files. Unlike a GTID, it means nothing after a failover.
struct file_position {
	uint64_t file_number;
	uint64_t offset;
};

static inline bool file_position_is_past(struct file_position place, struct file_position end) {
	return place.file_number != end.file_number ? place.file_number > end.file_number
						    : place.offset > end.offset;
}

// The number after the last dot of a log file's name.
static inline uint64_t file_number_of(struct span name) {
	const char *dot = memrchr(name.data, '.', name.length);
	uint64_t number = 0;
	if (dot != NULL)
		span_to_unsigned(span_skip(name, (size_t)(dot + 1 - name.data)), &number);
	return number;
}
