// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Parses the events of MariaDB's or MySQL's binary log, and collects the changes of the transaction
// that they make up. It does no I/O and knows nothing of delivery: binlog.c acts on each outcome.

#pragma once

#include "sync/binlog/rows.h"
#include "sync/binlog/transaction.h"

struct event_parser {
	// The caller sets these to the server's global values.
	uint32_t server_id;
	bool backslash_escapes;
	bool is_durable; // a crash leaves the log and the tables with the same commits
	bool has_checksums; // until a file's format description says otherwise

	struct file_position end; // of the last event that gave its end
	uint64_t file_time_s; // when the present file was begun
	struct transaction transaction;
	struct row_decoder rows;
	bool in_payload; // call event_parse_next() until it is false
	struct payload payload;
};

void event_parser_init(struct event_parser *parser, const struct sync_settings *settings,
		       struct sync_counters *counters);
void event_parser_free(struct event_parser *parser);

enum event_outcome {
	EVENT_TAKEN,
	EVENT_ENDS_TRANSACTION, // the transaction's fields last until the next one begins
	EVENT_BEGINS_FILE,
	EVENT_HEARTBEAT, // the server has nothing to send
	EVENT_LOSS, // changes are lost between two transactions, as `error` says
};

// Returns an outcome, or -ESTALE if the event is damaged, or -ENOMEM.
int event_parse(struct event_parser *parser, struct span bytes, struct error *error);

// The same for the next event of a compressed transaction, whose `bytes` must still be there.
int event_parse_next(struct event_parser *parser, struct error *error);
