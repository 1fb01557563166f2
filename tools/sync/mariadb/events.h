// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Parses the events of the binary log, and collects the changes of the transaction that they make
// up. It does no I/O and knows nothing of delivery: binlog.c acts on each event's outcome.

#pragma once

#include "sync/mariadb/rows.h"

// A format id, two lengths, and two names of up to 64 bytes.
#define XID_LIMIT_BYTES (6 + 128)

// The log calls this an event group. It begins with a GTID event.
struct transaction {
	bool is_open;
	struct commit_id gtid;
	struct collector collector;
	bool may_be_undone; // it logged a rollback, so some of its values may never have been true
	bool is_lost; // some of its changes cannot be known
	struct error loss;

	// An XA transaction is logged when it is prepared. Its commit or rollback comes later,
	// with a GTID of its own and the same xid.
	bool prepares_xa;
	bool completes_xa;
	bool rolls_back_xa;
	char xid[XID_LIMIT_BYTES];

	bool is_one_statement; // so no COMMIT or XID event follows
};

// A place in one server's own log files. Unlike a GTID, it means nothing after a failover.
struct file_position {
	uint64_t file_number;
	uint64_t offset;
};

// The number after the last dot of a log file's name.
uint64_t file_number_of(struct span name);

struct event_parser {
	// The caller sets these to the server's global values.
	uint32_t server_id;
	bool backslash_escapes;
	bool has_checksums; // until a file's format description says otherwise

	struct file_position end; // of the last event
	struct transaction transaction;
	struct row_decoder rows;
};

void event_parser_init(struct event_parser *parser, const struct sync_settings *settings,
		       struct sync_counters *counters);
void event_parser_free(struct event_parser *parser);

enum event_outcome {
	EVENT_TAKEN,
	EVENT_ENDS_TRANSACTION, // the transaction's fields last until the next one begins
	EVENT_HEARTBEAT, // the server has nothing to send
	EVENT_INCIDENT, // the server failed to log something here
};

// Returns an outcome, or -ESTALE if the event is damaged, or -ENOMEM.
int event_parse(struct event_parser *parser, struct span bytes, struct error *error);
