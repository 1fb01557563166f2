// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A log that was reset, or cut short by a power failure, gives out the same GTIDs again. So the
// mark of a position names the last event that was read, and the daemon reads that event again each
// time it connects.

#pragma once

#include "sync/binlog/database.h"
#include "sync/binlog/events.h"

// Call these when a file begins, and with the event that ends a transaction.
void mark_file(struct log_mark *mark, const struct event_parser *parser);
void mark_event(struct log_mark *mark, const struct event_parser *parser, struct span event);

// Returns 1 if the log is the marked one and lacks no commit since. Returns 0 if the mark does not
// tell, as after a failover. Otherwise SOURCE_OTHER_LOG, or the failure of a query.
int mark_verify(const struct log_mark *mark, const struct event_parser *parser,
		struct database *queries, struct error *error);
