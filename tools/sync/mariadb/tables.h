// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Table maps and row events: the part of the binary log from which rules take their columns.
// Connector/C's decoder fails on some tables, such as one of integers alone, so this is our own.

#pragma once

#include "sync/mariadb/column.h"
#include "sync/settings.h"

enum row_operation {
	ROW_INSERT,
	ROW_UPDATE,
	ROW_DELETE,
};

// The latest map of each rule's table.
struct tables {
	const struct sync_settings *settings;
	struct table_map *maps[RULE_LIMIT];
	struct buffer texts;
};

void tables_init(struct tables *tables, const struct sync_settings *settings);
void tables_free(struct tables *tables);

// The calls below fail with -ENODATA if the log hides what a rule needs.

// Takes note of a table map event.
int tables_map(struct tables *tables, struct span body, struct error *error);

// What comes before the rows of a row event.
struct rows_header {
	enum row_operation operation;
	uint64_t table_id;
	bool ends_statement;
	struct span present[2]; // the columns in a row's first image, and in an update's second
};

struct rows_header rows_header_take(struct cursor *event, enum row_operation operation);

bool tables_watch(const struct tables *tables, uint64_t table_id);

int tables_harvest(struct tables *tables, const struct rows_header *header, struct span rows,
		   struct harvest *harvest, struct error *error);

// A table id holds for one statement.
void tables_end_statement(struct tables *tables);
