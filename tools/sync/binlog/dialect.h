// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The questions about its log that MariaDB and MySQL each answer in a way of their own.

#pragma once

#include "sync/binlog/database.h"
#include "sync/binlog/events.h"

#include <limits.h>

// The commits that queries can see.
struct visible_log {
	// MariaDB gives a place in a file.
	char file[NAME_MAX];
	struct file_position end;
	// MySQL gives a GTID set.
	struct position executed;
};

// Each fails as database.h says.
struct dialect {
	int (*query_visible)(struct database *database, struct visible_log *visible,
			     struct error *error);
	// Whether that includes the transaction which the parser is in, or has just ended.
	bool (*is_visible)(const struct visible_log *visible, const struct event_parser *parser);
	// Gives the GTIDs of what query_visible() has just found.
	int (*query_end)(struct database *database, const struct visible_log *visible,
			 struct position *end, struct error *error);
	// SOURCE_OTHER_LOG unless the server has had the commits of the position.
	int (*check_position)(struct database *database, const struct position *read,
			      struct error *error);
	// Returns whether the server has commits beyond the position.
	int (*is_behind)(struct database *database, const struct position *read,
			 struct error *error);
	// Returns whether the position has a commit that follows the parser's last event.
	int (*has_passed)(struct database *database, const struct visible_log *visible,
			  const struct event_parser *parser, const struct position *read,
			  struct error *error);
};

extern const struct dialect mariadb_dialect, mysql_dialect;
