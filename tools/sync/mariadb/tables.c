// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/mariadb/tables.h"

#include <errno.h>
#include <mysql.h>
#include <stdlib.h>

#include <mariadb_rpl.h>

#define TABLE_ID_BYTES 6
#define COLUMN_LIMIT 4096
#define BINARY_COLLATION 63

struct table_map {
	uint64_t table_id;
	bool is_current; // whether this statement has mapped it
	struct span definition; // a copy of the event from the column count on, after `columns`
	size_t column_count;
	struct mapped_column {
		struct column column;
		int slot; // its place among the rule's columns, or -1
	} columns[];
};

void tables_init(struct tables *tables, const struct sync_settings *settings) {
	*tables = (struct tables){.settings = settings, .texts = buffer_growing(2 * GIBIBYTE)};
}

void tables_free(struct tables *tables) {
	for (size_t i = 0; i < RULE_LIMIT; i++)
		free(tables->maps[i]);
	buffer_free(&tables->texts);
}

// The default collation comes first, then pairs of a text column's number and its own.
static uint64_t collation_among_exceptions(struct cursor field, size_t text_number) {
	uint64_t usual = cursor_packed(&field);
	while (cursor_has_more(&field)) {
		uint64_t number = cursor_packed(&field), collation = cursor_packed(&field);
		if (number == text_number)
			return collation;
	}
	return usual;
}

static struct span take_labels(struct cursor *field) {
	uint64_t count = cursor_packed(field);
	struct span labels = field->rest;
	for (; count > 0 && !field->overrun; count--)
		cursor_packed_text(field);
	return labels;
}

// Each optional field lists something of every column of some kind.
static void read_optional_field(struct table_map *map, uint64_t kind, struct cursor field) {
	for (size_t i = 0, number = 0; i < map->column_count; i++) {
		struct column *column = &map->columns[i].column;
		if (kind == COLUMN_NAME)
			column->name = cursor_packed_text(&field);
		else if (kind == SIGNEDNESS && column_has_sign(column))
			column->is_unsigned = bitmap_has(field.rest, number++ ^ 7);
		else if (kind == ENUM_STR_VALUE && column->type == MYSQL_TYPE_ENUM)
			column->labels = take_labels(&field);
		else if (kind == COLUMN_CHARSET && column_has_charset(column))
			column->is_binary = cursor_packed(&field) == BINARY_COLLATION;
		else if (kind == DEFAULT_CHARSET && column_has_charset(column))
			column->is_binary =
				collation_among_exceptions(field, number++) == BINARY_COLLATION;
	}
}

static bool read_columns(struct table_map *map) {
	struct cursor event = cursor_over(map->definition);
	struct span types = cursor_packed_text(&event);
	struct cursor metadata = cursor_over(cursor_packed_text(&event));
	for (size_t i = 0; i < types.length; i++)
		if (!column_describe(&map->columns[i].column, (uint8_t)types.data[i], &metadata))
			return false;
	cursor_take(&event, howmany(types.length, 8)); // which columns may be NULL
	while (cursor_has_more(&event)) {
		uint64_t kind = cursor_little(&event, 1);
		read_optional_field(map, kind, cursor_over(cursor_packed_text(&event)));
	}
	return !event.overrun && !metadata.overrun;
}

static int bind_columns(struct table_map *map, const struct rule *rule, struct error *error) {
	bool bound[COLUMN_SET_LIMIT] = {0};
	if (map->columns[0].column.name.length == 0 && rule->columns.count > 0)
		return error_set(error, -ENODATA,
				 "a change to %s was logged without binlog_row_metadata=FULL",
				 rule->qualified_table);
	for (size_t i = 0; i < map->column_count; i++) {
		int slot = column_set_find(&rule->columns, map->columns[i].column.name);
		map->columns[i].slot = slot;
		if (slot >= 0)
			bound[slot] = true;
	}
	for (size_t i = 0; i < rule->columns.count; i++)
		if (!bound[i])
			return error_set(error, -ENODATA,
					 "a change to %s was logged when it had no column '%.*s'",
					 rule->qualified_table,
					 SPAN_FORMAT(rule->columns.names[i]));
	return 0;
}

static int map_make(struct table_map **made, const struct rule *rule, struct span definition,
		    struct error *error) {
	struct cursor event = cursor_over(definition);
	size_t count = cursor_packed_text(&event).length;
	struct table_map *map =
		calloc(1, sizeof(*map) + count * sizeof(map->columns[0]) + definition.length);
	if (map == NULL)
		return error_set(error, -ENOMEM, "out of memory");
	map->column_count = count;
	map->definition =
		(struct span){memcpy(map->columns + count, definition.data, definition.length),
			      definition.length};
	int status = count > 0 && count <= COLUMN_LIMIT && read_columns(map)
			     ? bind_columns(map, rule, error)
			     : error_set(error, -ENODATA, "%s has a column of an unknown type",
					 rule->qualified_table);
	if (status < 0)
		free(map);
	*made = status < 0 ? NULL : map;
	return status;
}

static struct span take_name(struct cursor *event) {
	struct span name = cursor_take(event, cursor_little(event, 1));
	cursor_take(event, 1);
	return name;
}

int tables_map(struct tables *tables, struct span body, struct error *error) {
	struct cursor event = cursor_over(body);
	uint64_t table_id = cursor_little(&event, TABLE_ID_BYTES);
	cursor_take(&event, 2);
	struct span schema = take_name(&event), table = take_name(&event);
	for (size_t i = 0; i < tables->settings->rule_count; i++) {
		const struct rule *rule = tables->settings->rules[i];
		struct table_map **map = &tables->maps[i];
		if (!span_equal(rule->table, table) || !span_equal(rule->schema, schema))
			continue;
		if (*map == NULL || !span_equal((*map)->definition, event.rest)) {
			free(*map);
			*map = NULL;
			int status = map_make(map, rule, event.rest, error);
			if (status < 0)
				return status;
		}
		(*map)->table_id = table_id;
		(*map)->is_current = true;
	}
	return 0;
}

struct rows_header rows_header_take(struct cursor *event, enum row_operation operation) {
	struct rows_header header = {.operation = operation};
	header.table_id = cursor_little(event, TABLE_ID_BYTES);
	header.ends_statement = cursor_little(event, 2) & STMT_END_F;
	size_t bitmap_bytes = howmany(cursor_packed(event), 8);
	header.present[0] = cursor_take(event, bitmap_bytes);
	if (operation == ROW_UPDATE)
		header.present[1] = cursor_take(event, bitmap_bytes);
	return header;
}

static bool map_is_of(const struct table_map *map, uint64_t table_id) {
	return map != NULL && map->is_current && map->table_id == table_id;
}

bool tables_watch(const struct tables *tables, uint64_t table_id) {
	for (size_t i = 0; i < tables->settings->rule_count; i++)
		if (map_is_of(tables->maps[i], table_id))
			return true;
	return false;
}

void tables_end_statement(struct tables *tables) {
	for (size_t i = 0; i < tables->settings->rule_count; i++)
		if (tables->maps[i] != NULL)
			tables->maps[i]->is_current = false;
}

// Where a row's columns are in `texts`, which may move while it grows.
struct image {
	size_t starts[COLUMN_SET_LIMIT]; // SIZE_MAX for NULL
	struct span row[COLUMN_SET_LIMIT];
};

// Returns NULL, or the column that the rule needs and cannot have.
static const struct column *take_image(const struct table_map *map, struct span present,
				       struct cursor *rows, struct buffer *texts,
				       struct image *image) {
	size_t count = 0;
	for (size_t i = 0; i < map->column_count; i++)
		count += bitmap_has(present, i);
	struct span nulls = cursor_take(rows, howmany(count, 8));
	for (size_t i = 0, number = 0; i < map->column_count; i++) {
		const struct column *column = &map->columns[i].column;
		bool is_present = bitmap_has(present, i);
		bool has_value = is_present && !bitmap_has(nulls, number++);
		struct span value = has_value ? column_take(column, rows) : SPAN("");
		int slot = map->columns[i].slot;
		if (slot < 0)
			continue;
		size_t start = texts->length;
		if (!is_present || (has_value && !column_append_text(column, value, texts)))
			return column;
		image->starts[slot] = has_value ? start : SIZE_MAX;
		image->row[slot].length = texts->length - start;
	}
	return NULL;
}

static const struct span *image_row(struct image *image, size_t count, const struct buffer *texts) {
	for (size_t i = 0; i < count; i++)
		image->row[i].data = image->starts[i] == SIZE_MAX ? NULL
				     : texts->data != NULL        ? texts->data + image->starts[i]
								  : "";
	return image->row;
}

static int harvest_rule(struct tables *tables, size_t index, const struct rows_header *header,
			struct cursor rows, struct harvest *harvest, struct error *error) {
	const struct rule *rule = tables->settings->rules[index];
	struct buffer *texts = &tables->texts;
	size_t last = header->operation == ROW_UPDATE;
	struct image images[2] = {0};
	while (cursor_has_more(&rows)) {
		size_t left = rows.rest.length;
		buffer_truncate(texts, 0);
		for (size_t i = 0; i <= last; i++) {
			const struct column *lacking = take_image(
				tables->maps[index], header->present[i], &rows, texts, &images[i]);
			if (lacking != NULL)
				return error_set(
					error, -ENODATA,
					"a change to %s lacks '%.*s': binlog_row_image was "
					"not FULL, or templates cannot use its type",
					rule->qualified_table, SPAN_FORMAT(lacking->name));
		}
		if (rows.overrun || texts->overflowed || rows.rest.length == left)
			return error_set(error, -ENODATA, "a row of %s cannot be decoded",
					 rule->qualified_table);
		const struct span *before = image_row(&images[0], rule->columns.count, texts);
		const struct span *after = image_row(&images[last], rule->columns.count, texts);
		rule_apply(rule, header->operation == ROW_INSERT ? NULL : before,
			   header->operation == ROW_DELETE ? NULL : after, harvest);
	}
	return 0;
}

int tables_harvest(struct tables *tables, const struct rows_header *header, struct span rows,
		   struct harvest *harvest, struct error *error) {
	int status = 0;
	for (size_t i = 0; i < tables->settings->rule_count && status == 0; i++)
		if (map_is_of(tables->maps[i], header->table_id))
			status = harvest_rule(tables, i, header, cursor_over(rows), harvest, error);
	return status;
}
