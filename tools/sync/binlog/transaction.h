// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The events from one GTID to the next, which MariaDB calls an event group. These functions read
// those that begin one and those that hold a statement.

#pragma once

#include "sync/binlog/event.h"
#include "sync/core/settings.h"

// As MySQL writes one: two names of up to 64 bytes in hexadecimal, and a format id.
#define XID_LIMIT_BYTES (2 * 128 + 32)

struct transaction {
	bool is_open;
	bool is_one_statement; // so no COMMIT or XID event follows
	bool was_replicated; // from another server
	bool may_be_undone; // it logged a rollback, so some of its values may never have been true
	struct commit_id gtid;

	// An XA transaction is logged when it is prepared. Its commit or rollback comes later,
	// with a GTID of its own and the same xid.
	bool prepares_xa;
	bool completes_xa;
	bool rolls_back_xa;
	char xid[XID_LIMIT_BYTES];

	struct collector collector; // last, since it is kept from one transaction to the next
};

// Takes a GTID event of either server. `server_id` is that of the one whose log this is.
void transaction_begin(struct transaction *transaction, struct log_event *event,
		       uint32_t server_id);

// Takes a query event, which no row events follow. Returns whether it ends the transaction.
// `backslash_escapes` is the server's default, and `storage` holds what is inflated.
bool transaction_take_query(struct transaction *transaction, const struct sync_settings *settings,
			    struct log_event *event, bool backslash_escapes,
			    struct buffer *storage);

// Takes the text of the statement whose row events follow.
void transaction_take_annotation(struct transaction *transaction,
				 const struct sync_settings *settings, struct span text,
				 bool backslash_escapes);
