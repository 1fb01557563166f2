// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/binlog/rows.h"

#include "sync/binlog/column.h"

#include <errno.h>
#include <mysql.h>
#include <stdlib.h>

#include <mariadb_rpl.h>

#define TABLE_ID_BYTES 6
#define COLUMN_LIMIT 4096
#define BINARY_COLLATION 63

struct table_map {
	uint64_t table_id;
	bool is_mysql;
	bool is_current; // a table id is valid only until the end of its statement
	struct span definition; // the event from its column count on, copied behind `columns`
	size_t column_count;
	struct column columns[];
};

// What comes before the rows of a row event.
struct rows_header {
	struct rows_format format;
	struct span present[2]; // bitmaps of the columns in a row's first image, and in its second
};

void row_decoder_free(struct row_decoder *decoder) {
	for (size_t i = 0; i < RULE_LIMIT; i++)
		free(decoder->maps[i]);
	for (size_t i = 0; i < RULE_COLUMN_LIMIT; i++) {
		buffer_free(&decoder->texts[0][i]);
		buffer_free(&decoder->texts[1][i]);
	}
	buffer_free(&decoder->inflated);
}

// The field has the default collation, and then a pair for each text column that differs: its
// number among the text columns, and its collation.
static uint64_t collation_among_exceptions(struct cursor field, size_t text_number) {
	uint64_t usual = cursor_lenenc(&field);
	while (cursor_has_more(&field)) {
		uint64_t number = cursor_lenenc(&field), collation = cursor_lenenc(&field);
		if (number == text_number)
			return collation;
	}
	return usual;
}

static struct span take_labels(struct cursor *field) {
	uint64_t count = cursor_lenenc(field);
	struct span labels = field->rest;
	for (; count > 0 && !field->overrun; count--)
		cursor_lenenc_text(field);
	return (struct span){labels.data, labels.length - field->rest.length};
}

// An optional field has one entry for each column that it applies to, such as each ENUM. Unlike
// the log's other bitmaps, that of signedness starts at each byte's top bit.
static void read_optional_field(struct table_map *map, uint64_t kind, struct cursor field) {
	for (size_t i = 0, number = 0; i < map->column_count; i++) {
		struct column *column = &map->columns[i];
		if (kind == COLUMN_NAME)
			column->name = cursor_lenenc_text(&field);
		else if (kind == SIGNEDNESS && column_has_sign(column))
			column->is_unsigned = bitmap_has(field.rest, number++ ^ 7);
		else if (kind == ENUM_STR_VALUE && column->type == MYSQL_TYPE_ENUM)
			column->labels = take_labels(&field);
		else if (kind == COLUMN_CHARSET && column_has_charset(column, map->is_mysql))
			column->is_binary = cursor_lenenc(&field) == BINARY_COLLATION;
		else if (kind == DEFAULT_CHARSET && column_has_charset(column, map->is_mysql))
			column->is_binary =
				collation_among_exceptions(field, number++) == BINARY_COLLATION;
	}
}

static bool read_columns(struct table_map *map) {
	struct cursor event = cursor_over(map->definition);
	struct span types = cursor_lenenc_text(&event);
	struct cursor metadata = cursor_over(cursor_lenenc_text(&event));
	for (size_t i = 0; i < types.length; i++)
		if (!column_describe(&map->columns[i], (uint8_t)types.data[i], &metadata))
			return false;
	cursor_take(&event, howmany(types.length, 8)); // which columns may be NULL
	while (cursor_has_more(&event)) {
		uint64_t kind = cursor_le(&event, 1);
		read_optional_field(map, kind, cursor_over(cursor_lenenc_text(&event)));
	}
	return !event.overrun && !metadata.overrun;
}

static int match_columns(struct table_map *map, const struct rule *rule, struct error *error) {
	bool found[RULE_COLUMN_LIMIT] = {0};
	if (map->columns[0].name.length == 0 && rule->column_count > 0)
		return error_set(error, -ENODATA,
				 "a change to %s was logged without binlog_row_metadata=FULL",
				 rule->qualified_table);
	for (struct column *column = map->columns; column < map->columns + map->column_count;
	     column++) {
		column->rule_index = rule_find_column(rule, column->name);
		if (column->rule_index >= 0)
			found[column->rule_index] = true;
	}
	for (size_t i = 0; i < rule->column_count; i++)
		if (!found[i])
			return error_set(error, -ENODATA,
					 "a change to %s was logged when it had no column '%.*s'",
					 rule->qualified_table, SPAN_FORMAT(rule->columns[i]));
	return 0;
}

static int replace_map(struct row_decoder *decoder, const struct rule *rule, struct span definition,
		       struct error *error) {
	struct table_map **kept = &decoder->maps[rule->index];
	struct cursor event = cursor_over(definition);
	size_t count = cursor_lenenc_text(&event).length;
	struct table_map *map =
		calloc(1, sizeof(*map) + count * sizeof(map->columns[0]) + definition.length);
	if (map == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	map->column_count = count;
	map->is_mysql = decoder->settings->source == SOURCE_MYSQL;
	map->definition =
		(struct span){memcpy(map->columns + count, definition.data, definition.length),
			      definition.length};
	int status = count > 0 && count <= COLUMN_LIMIT && read_columns(map)
			     ? match_columns(map, rule, error)
			     : error_set(error, -ENODATA, "%s has a column of an unknown type",
					 rule->qualified_table);
	free(*kept);
	*kept = status < 0 ? NULL : map;
	if (status < 0)
		free(map);
	return status;
}

static struct span take_name(struct cursor *event) {
	struct span name = cursor_take(event, cursor_le(event, 1));
	cursor_take(event, 1); // NUL
	return name;
}

// Every statement repeats its table maps, so one is parsed again only if its bytes have changed.
bool rows_read_table_map(struct row_decoder *decoder, struct cursor *event,
			 struct collector *collector) {
	uint64_t table_id = cursor_le(event, TABLE_ID_BYTES);
	cursor_take(event, 2); // flags
	struct span schema = take_name(event), table = take_name(event);
	for (size_t i = 0; i < decoder->settings->rule_count; i++) {
		const struct rule *rule = decoder->settings->rules[i];
		struct table_map **map = &decoder->maps[i];
		if (!span_equal(rule->table, table) || !span_equal(rule->schema, schema))
			continue;
		if (*map == NULL || !span_equal((*map)->definition, event->rest)) {
			struct error cause;
			int status = replace_map(decoder, rule, event->rest, &cause);
			if (status == -ENOMEM)
				return false;
			if (status < 0) {
				loss_note(&collector->loss, i, "%s", cause.text);
				continue;
			}
		}
		(*map)->table_id = table_id;
		(*map)->is_current = true;
	}
	return true;
}

// Takes one image of a row, and fills in `row` as rule_apply() wants it, with its texts in `texts`.
// Returns NULL, or a column that the rule needs and that is absent or of a type with no text.
static const struct column *take_image(const struct table_map *map, struct span present,
				       struct cursor *rows, struct buffer *texts,
				       struct span *row) {
	size_t count = 0;
	for (size_t i = 0; i < map->column_count; i++)
		count += bitmap_has(present, i);
	struct span nulls = cursor_take(rows, howmany(count, 8));
	for (size_t i = 0, number = 0; i < map->column_count; i++) {
		const struct column *column = &map->columns[i];
		bool is_present = bitmap_has(present, i);
		bool has_value = is_present && !bitmap_has(nulls, number++);
		struct span value = has_value ? column_take(column, rows) : SPAN("");
		if (column->rule_index < 0)
			continue;
		struct buffer *text = &texts[column->rule_index];
		text->limit = EVENT_LIMIT_BYTES;
		buffer_truncate(text, 0);
		if (!is_present || (has_value && !column_append_text(column, value, text)))
			return column;
		rows->overrun |= text->overflowed;
		row[column->rule_index] = text->length > 0
						  ? buffer_span(text)
						  : (struct span){has_value ? "" : NULL, 0};
	}
	return NULL;
}

// Before the second image come options, and perhaps a bit for each JSON column. A difference has a
// length before it, just as a whole value has, so the bits do not matter here.
static void skip_partial_bits(const struct table_map *map, struct cursor *rows) {
	size_t count = 0;
	for (size_t i = 0; i < map->column_count; i++)
		count += map->columns[i].type == MYSQL_TYPE_JSON;
	if (cursor_lenenc(rows) & 1)
		cursor_take(rows, howmany(count, 8));
}

// An update has two images of each row, before and after. An insert or a delete has one.
static int apply_rule(struct row_decoder *decoder, size_t rule_index,
		      const struct rows_header *header, struct cursor rows,
		      struct collector *collector, struct error *error) {
	const struct rule *rule = decoder->settings->rules[rule_index];
	size_t last = header->format.operation == ROW_UPDATE;
	struct span images[2][RULE_COLUMN_LIMIT];
	while (cursor_has_more(&rows)) {
		size_t left = rows.rest.length;
		for (size_t i = 0; i <= last; i++) {
			if (i == 1 && header->format.is_partial)
				skip_partial_bits(decoder->maps[rule_index], &rows);
			const struct column *lacking =
				take_image(decoder->maps[rule_index], header->present[i], &rows,
					   decoder->texts[i], images[i]);
			if (lacking != NULL)
				return error_set(
					error, -ENODATA,
					"a change to %s lacks '%.*s': binlog_row_image was "
					"not FULL, or templates cannot use its type",
					rule->qualified_table, SPAN_FORMAT(lacking->name));
		}
		if (rows.overrun || rows.rest.length == left)
			return error_set(error, -ENODATA, "a row of %s cannot be decoded",
					 rule->qualified_table);
		rule_apply(rule, header->format.operation == ROW_INSERT ? NULL : images[0],
			   header->format.operation == ROW_DELETE ? NULL : images[last], collector);
	}
	return 0;
}

void rows_read(struct row_decoder *decoder, struct cursor *event, struct rows_format format,
	       struct collector *collector) {
	uint64_t table_id = cursor_le(event, TABLE_ID_BYTES);
	bool ends_statement = cursor_le(event, 2) & STMT_END_F;
	// That length counts its own two bytes.
	if (format.has_extra_data)
		cursor_take(event, cursor_le(event, 2) - 2);
	size_t bitmap_bytes = howmany(cursor_lenenc(event), 8);
	struct rows_header header = {format, {cursor_take(event, bitmap_bytes)}};
	if (format.operation == ROW_UPDATE)
		header.present[1] = cursor_take(event, bitmap_bytes);
	for (size_t i = 0; i < decoder->settings->rule_count; i++) {
		struct table_map *map = decoder->maps[i];
		if (map == NULL || !map->is_current)
			continue;
		map->is_current = !ends_statement;
		if (map->table_id != table_id)
			continue;
		// Only now, so that rows which no rule wants are never inflated.
		if (format.is_compressed)
			cursor_inflate(event, &decoder->inflated);
		format.is_compressed = false;
		struct error cause;
		if (apply_rule(decoder, i, &header, *event, collector, &cause) < 0)
			loss_note(&collector->loss, i, "%s", cause.text);
	}
}
