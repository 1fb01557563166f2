// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cli/views/table.h"

#include "cli/views/survey.h"

#include <stdio.h>
#include <stdlib.h>

#define COLUMN_LIMIT 16

static void format_scaled(struct cell *cell, double value, double step, const char *units) {
	for (; value >= 999.95 && units[1] != '\0'; units++)
		value /= step;
	bool whole = *units == ' ' && (value >= 100 || value == (double)(long)value);
	snprintf(cell->text, sizeof(cell->text), "%.*f%.*s", !whole, value, *units != ' ', units);
}

struct cell cell_of(const json_t *object, const char *field, enum style style) {
	const json_t *value = json_object_get(object, field);
	struct cell cell = {"-"};
	if (value == NULL || json_is_null(value))
		return cell;
	double number = json_number_value(value);
	switch (style) {
	case STYLE_TEXT:
		snprintf(cell.text, sizeof(cell.text), "%s", field_text(object, field));
		break;
	case STYLE_WHOLE:
		snprintf(cell.text, sizeof(cell.text), "%.0f", number);
		break;
	case STYLE_AMOUNT:
		format_scaled(&cell, number, 1000, " kMGT");
		break;
	case STYLE_BYTES:
		format_scaled(&cell, number, KIBIBYTE, " KMGT");
		break;
	case STYLE_SHARE:
		snprintf(cell.text, sizeof(cell.text), "%.1f%%", 100 * number);
		break;
	case STYLE_BAD_IF_TRUE:
		snprintf(cell.text, sizeof(cell.text), "%s", json_is_true(value) ? "YES" : "no");
		break;
	case STYLE_GOOD_IF_TRUE:
		snprintf(cell.text, sizeof(cell.text), "%s", json_is_true(value) ? "yes" : "NO");
		break;
	}
	return cell;
}

// Copies the columns that are to be shown, each as wide as its widest cell, and an empty one.
static void fit_columns(struct column fitted[COLUMN_LIMIT], const struct column *columns,
			const json_t *rows) {
	for (const struct column *column = columns; column->title != NULL; column++) {
		bool is_shown = column->style != STYLE_TEXT;
		int width = MAX(abs(column->width), (int)strlen(column->title));
		for (size_t i = 0; i < json_array_size(rows); i++) {
			const json_t *row = json_array_get(rows, i);
			is_shown |= json_object_get(row, column->field) != NULL;
			struct cell cell = cell_of(row, column->field, column->style);
			width = MAX(width, (int)strlen(cell.text));
		}
		if (is_shown)
			*fitted++ = (struct column){column->title, column->field, column->style,
						    column->width < 0 ? -width : width};
	}
	*fitted = (struct column){0};
}

// The titles, if `row` is NULL.
static void describe_row(struct buffer *text, const struct column *columns, const json_t *row) {
	for (const struct column *column = columns; column->title != NULL; column++) {
		bool is_last = column[1].title == NULL;
		// With one space, a number would seem to belong to the text that follows it.
		const char *gap = column->width > 0 && column[1].width < 0 ? "  " : " ";
		buffer_append_format(text, "%*s%s", is_last ? MAX(column->width, 0) : column->width,
				     row ? cell_of(row, column->field, column->style).text
					 : column->title,
				     is_last ? "\n" : gap);
	}
}

void describe_table(struct buffer *text, const struct column *columns, const json_t *rows) {
	if (json_array_size(rows) == 0)
		return;
	struct column fitted[COLUMN_LIMIT];
	fit_columns(fitted, columns, rows);
	if (text->length > 0)
		buffer_append(text, SPAN("\n"));
	describe_row(text, fitted, NULL);
	for (size_t i = 0; i < json_array_size(rows); i++)
		describe_row(text, fitted, json_array_get(rows, i));
}

void describe_figures(struct buffer *text, const struct column *columns, const json_t *row) {
	json_t *rows = json_pack("[O]", row);
	describe_table(text, columns, rows);
	json_decref(rows);
}

static void add_server_row(json_t *rows, const char *server, const char *state,
			   const json_t *figures) {
	json_t *row = json_pack("{s:s,s:s}", "server", server, "state", state);
	json_object_update_missing(row, (json_t *)figures);
	json_array_append_new(rows, row);
}

void describe_servers(struct buffer *text, const struct column *columns, const json_t *entries,
		      const char *member, const json_t *total) {
	json_t *rows = json_array();
	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		add_server_row(rows, field_text(entry, "server"), field_text(entry, "state"),
			       member != NULL ? json_object_get(entry, member) : entry);
	}
	add_server_row(rows, "(total)", "", total);
	describe_table(text, columns, rows);
	json_decref(rows);
	entries_describe_errors(text, entries);
}
