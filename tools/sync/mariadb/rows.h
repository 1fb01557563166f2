// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Decodes the binary log's row events, and applies the rules to their rows. Each statement first
// logs a table map, which gives a table an id and describes its columns, and then rows under that
// id. Connector/C's own decoder fails on some tables, such as one that has only integers.

#pragma once

#include "sync/core/settings.h"
#include "sync/mariadb/cursor.h"

// In the order of the three event types.
enum row_operation {
	ROW_INSERT,
	ROW_UPDATE,
	ROW_DELETE,
};

// Zero it and set `settings` to start.
struct row_decoder {
	const struct sync_settings *settings;
	struct table_map *maps[RULE_LIMIT]; // the latest of each rule's table
	struct buffer texts[2][RULE_COLUMN_LIMIT]; // a row's columns, for each of its images
	struct buffer inflated;
};

void row_decoder_free(struct row_decoder *decoder);

// These take an event's body. They return -ENODATA if it lacks something that a rule needs.
int rows_read_table_map(struct row_decoder *decoder, struct cursor *event, struct error *error);
int rows_read(struct row_decoder *decoder, struct cursor *event, enum row_operation operation,
	      bool is_compressed, struct collector *collector, struct error *error);
