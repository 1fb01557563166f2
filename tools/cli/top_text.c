// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A view as lines of text, 80 columns wide but for long keys.

#include "cli/top.h"

#include <stdio.h>

enum style {
	STYLE_TEXT,
	STYLE_WHOLE,
	STYLE_AMOUNT, // 12.3k
	STYLE_BYTES, // 12.3M, in powers of 1024
	STYLE_SHARE,
	STYLE_POLLED,
};

// A table's columns end with an empty one.
struct column {
	const char *title;
	const char *field;
	enum style style;
	int width; // negative to align left
};

struct cell {
	char text[1024];
};

static void format_scaled(struct cell *cell, double value, double step, const char *units) {
	for (; value >= 999.95 && units[1] != '\0'; units++)
		value /= step;
	bool whole = *units == ' ' && (value >= 100 || value == (double)(long)value);
	snprintf(cell->text, sizeof(cell->text), "%.*f%.*s", !whole, value, *units != ' ', units);
}

static struct cell cell_of(const json_t *object, const char *field, enum style style) {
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
	case STYLE_POLLED:
		snprintf(cell.text, sizeof(cell.text), "%s", json_is_true(value) ? "yes" : "NO");
		break;
	}
	return cell;
}

// The titles, if `row` is NULL.
static void describe_row(struct buffer *text, const struct column *columns, const json_t *row) {
	for (const struct column *column = columns; column->title != NULL; column++)
		buffer_append_format(text, "%*s%c", column->width,
				     row ? cell_of(row, column->field, column->style).text
					 : column->title,
				     column[1].title != NULL ? ' ' : '\n');
}

static void describe_table(struct buffer *text, const struct column *columns, const json_t *rows) {
	if (json_array_size(rows) == 0)
		return;
	buffer_append(text, SPAN("\n"));
	describe_row(text, columns, NULL);
	for (size_t i = 0; i < json_array_size(rows); i++)
		describe_row(text, columns, json_array_get(rows, i));
}

// clang-format off
static const struct column queue_columns[] = {
	{"PORT", "port", STYLE_TEXT, -15},
	{"QUEUE", "queue", STYLE_WHOLE, 5},
	{"CPU", "cpu", STYLE_WHOLE, 4},
	{"NODE", "node", STYLE_WHOLE, 4},
	{"PACKETS/S", "packets_per_second", STYLE_AMOUNT, 10},
	{"BUSY", "busy_share", STYLE_SHARE, 7},
	{"BURST", "mean_burst", STYLE_AMOUNT, 6},
	{"NIC-DROPS/S", "nic_drops_per_second", STYLE_AMOUNT, 12},
	{"POLLED", "polled", STYLE_POLLED, 7},
	{0},
};

static const struct column core_columns[] = {
	{"CPU", "cpu", STYLE_WHOLE, -15},
	{"QUEUES", "queues", STYLE_WHOLE, 10},
	{"NODE", "node", STYLE_WHOLE, 4},
	{"PACKETS/S", "packets_per_second", STYLE_AMOUNT, 10},
	{"BUSY", "busy_share", STYLE_SHARE, 7},
	{0},
};

static const struct column port_columns[] = {
	{"PORT", "port", STYLE_TEXT, -15},
	{"LINK", "link", STYLE_TEXT, 4},
	{"MISSED/S", "missed_per_second", STYLE_AMOUNT, 9},
	{"NO-BUF/S", "no_buffer_per_second", STYLE_AMOUNT, 9},
	{"ERRORS/S", "errors_per_second", STYLE_AMOUNT, 9},
	{"EXCEPTION", "exception_port", STYLE_TEXT, 10},
	{"KERNEL/S", "to_kernel_per_second", STYLE_AMOUNT, 9},
	{"LOST/S", "exception_drops_per_second", STYLE_AMOUNT, 7},
	{0},
};

static const struct column cache_columns[] = {
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, -8},
	{"BY-LCORES", "dataplane_gets_per_second", STYLE_AMOUNT, 9},
	{"HITS", "hit_ratio", STYLE_SHARE, 7},
	{"SETS/S", "sets_per_second", STYLE_AMOUNT, 7},
	{"EVICTIONS/S", "evictions_per_second", STYLE_AMOUNT, 12},
	{"ITEMS", "curr_items", STYLE_AMOUNT, 7},
	{"BYTES", "bytes", STYLE_BYTES, 7},
	{"STORE", "limit_maxbytes", STYLE_BYTES, 7},
	{"CONNS", "curr_connections", STYLE_AMOUNT, 6},
	{0},
};

static const struct column pool_columns[] = {
	{"POOL", "pool", STYLE_TEXT, -18},
	{"HITS", "hit_ratio", STYLE_SHARE, 7},
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, 7},
	{"EVICTIONS/S", "evictions_per_second", STYLE_AMOUNT, 12},
	{"ITEMS", "items", STYLE_AMOUNT, 7},
	{"BYTES", "bytes", STYLE_BYTES, 7},
	{"SHARE", "share_bytes", STYLE_BYTES, 7},
	{0},
};

static const struct column key_columns[] = {
	{"SHARE", "share", STYLE_SHARE, -7},
	{"GETS/S", "gets_per_second", STYLE_AMOUNT, -8},
	{"HOT KEY", "key", STYLE_TEXT, 0},
	{0},
};
// clang-format on

static void describe_drops(struct buffer *text, json_t *drops) {
	buffer_append(text, SPAN("Drops a second:"));
	size_t length = text->length;
	const char *reason;
	json_t *rate;
	json_object_foreach(drops, reason, rate) {
		if (json_number_value(rate) > 0)
			buffer_append_format(text, " %s %s", reason,
					     cell_of(drops, reason, STYLE_AMOUNT).text);
	}
	buffer_append(text, text->length == length ? SPAN(" none\n") : SPAN("\n"));
}

static void describe_data_plane(struct buffer *text, const json_t *view) {
	const json_t *queues = json_object_get(view, "queues");
	const json_t *cores = json_object_get(view, "cores");
	describe_table(text, queue_columns, queues);
	// With a core for each queue, this table would say the same again.
	if (json_array_size(cores) < json_array_size(queues))
		describe_table(text, core_columns, cores);
	describe_table(text, port_columns, json_object_get(view, "ports"));
	buffer_append(text, SPAN("\n"));
	if (field_number(view, "queue_imbalance") > 0)
		buffer_append_format(text, "Imbalance (busiest / mean): queues %.2f, cores %.2f\n",
				     field_number(view, "queue_imbalance"),
				     field_number(view, "core_imbalance"));
	describe_drops(text, json_object_get(view, "drops_per_second"));
}

void top_describe(const char *server, const json_t *view, struct buffer *text) {
	buffer_append_escaped(text, span_of(server));
	if (json_object_get(view, "memlane_version") != NULL)
		buffer_append_format(text, "  memlane %s", field_text(view, "memlane_version"));
	else
		buffer_append_format(text, "  %s", field_text(view, "version"));
	buffer_append_format(text, "  up %.0f s  %s\n", field_number(view, "uptime"),
			     json_is_true(json_object_get(view, "dataplane_attached"))
				     ? "data plane attached"
				     : "no data plane");
	describe_data_plane(text, view);
	buffer_append(text, SPAN("\n"));
	describe_row(text, cache_columns, NULL);
	describe_row(text, cache_columns, json_object_get(view, "cache"));
	describe_table(text, pool_columns, json_object_get(view, "pools"));
	describe_table(text, key_columns, json_object_get(view, "hot_keys"));
}
