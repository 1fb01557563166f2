// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Decodes the binary log's row events, and applies the rules to their rows. Each statement first
// logs a table map, which gives a table an id and describes its columns, and then rows under that
// id. Connector/C's own decoder fails on some tables, such as one that has only integers.

#pragma once

#include "sync/binlog/compression.h"
#include "sync/core/settings.h"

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

struct rows_format {
	enum row_operation operation;
	bool is_compressed;
	bool has_extra_data; // as MySQL's have
	bool is_partial; // it has only the differences of some JSON columns
};

// These take an event's body. If it lacks something that a rule needs, they note that in the
// collector's loss. False if memory is short.
bool rows_read_table_map(struct row_decoder *decoder, struct cursor *event,
			 struct collector *collector);
void rows_read(struct row_decoder *decoder, struct cursor *event, struct rows_format format,
	       struct collector *collector);
