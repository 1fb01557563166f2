// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/kafka/debezium.h"

#include "sync/kafka/json_members.h"

#include <jansson.h>

// Each is JSON, and has no `data` if it is absent or null.
struct change_event {
	struct span op, before, after, source;
	struct span connector, database, schema, table; // from `source`
	struct span key; // the record's: the columns of the primary key
};

// The columns that a rule uses.
struct row {
	struct span values[RULE_COLUMN_LIMIT];
	bool lacks_value; // of a column that is in no key
	json_t *strings; // owns those that had escapes
};

static bool is_null(struct span value) {
	return value.data == NULL || span_equal(value, SPAN("null"));
}

// With its schema, a key or a value is {"schema": ..., "payload": ...}.
static struct span payload_of(struct span text) {
	struct cursor members = json_members_of(text);
	struct span name, value;
	bool is_wrapped = json_take_member(&members, &name, &value) &&
			  (span_equal(name, SPAN("schema")) || span_equal(name, SPAN("payload")));
	if (is_wrapped && span_equal(name, SPAN("schema")))
		is_wrapped = json_take_member(&members, &name, &value) &&
			     span_equal(name, SPAN("payload"));
	return is_wrapped ? value : text;
}

static void read_source(struct change_event *event) {
	struct cursor members = json_members_of(event->source);
	for (struct span name, value; json_take_member(&members, &name, &value);) {
		if (span_equal(name, SPAN("connector")))
			event->connector = value;
		else if (span_equal(name, SPAN("db")))
			event->database = value;
		else if (span_equal(name, SPAN("schema")))
			event->schema = value;
		else if (span_equal(name, SPAN("table")))
			event->table = value;
	}
}

static bool read_event(struct change_event *event, struct span payload) {
	struct cursor members = json_members_of(payload);
	for (struct span name, value; json_take_member(&members, &name, &value);) {
		if (is_null(value))
			continue;
		if (span_equal(name, SPAN("op")))
			event->op = value;
		else if (span_equal(name, SPAN("before")))
			event->before = value;
		else if (span_equal(name, SPAN("after")))
			event->after = value;
		else if (span_equal(name, SPAN("source")))
			event->source = value;
	}
	read_source(event);
	return !members.overrun && event->op.length == 3 && event->source.data != NULL;
}

bool debezium_recognises(struct span value) {
	return read_event(&(struct change_event){0}, payload_of(value));
}

static bool is_string(struct span value, struct span text) {
	return value.length == text.length + 2 && value.data[0] == '"' &&
	       span_starts_with(span_skip(value, 1), text);
}

static bool is_of_table(const struct change_event *event, const struct rule *rule) {
	return rule->qualified_table == NULL ||
	       (is_string(event->table, rule->table) && (is_string(event->database, rule->schema) ||
							 is_string(event->schema, rule->schema)));
}

// A string loses its quotes, and all else stays as it is written. False if that fails.
static bool to_text(struct span *value, struct row *row) {
	if (is_null(*value)) {
		*value = (struct span){0};
	} else if (value->data[0] == '"' && memchr(value->data, '\\', value->length) == NULL) {
		*value = (struct span){value->data + 1, value->length - 2};
	} else if (value->data[0] == '"') {
		json_t *string = json_loadb(value->data, value->length,
					    JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
		*value = (struct span){json_string_value(string), json_string_length(string)};
		row->strings = row->strings != NULL ? row->strings : json_array();
		return json_array_append_new(row->strings, string) == 0;
	}
	return true;
}

// Debezium's stand-in for a long value that PostgreSQL left out of its log: as text, which may be
// inside an array, or in base64 for a binary column.
static bool is_unavailable(struct span value) {
	const struct span text = SPAN("__debezium_unavailable_value");
	return value.length > text.length &&
	       (memmem(value.data, value.length, text.data, text.length) != NULL ||
		span_equal(value, SPAN("\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==\"")));
}

// A value that is unavailable is taken from `before`, if there is one. Returns a column that the
// object lacks, or -1.
static int read_row(const struct rule *rule, struct span object, const struct row *before,
		    struct row *row) {
	bool found[RULE_COLUMN_LIMIT] = {0};
	struct cursor members = json_members_of(object);
	for (struct span name, value; json_take_member(&members, &name, &value);) {
		int index = rule_find_column(rule, name);
		if (index < 0)
			continue;
		if (!is_unavailable(value)) {
			found[index] = to_text(&value, row);
			row->values[index] = value;
		} else if (before != NULL && !before->lacks_value) {
			found[index] = true;
			row->values[index] = before->values[index];
		} else {
			row->lacks_value = found[index] = (size_t)index >= rule->key_column_count;
		}
	}
	for (size_t i = 0; i < rule->column_count; i++)
		if (!found[i])
			return (int)i;
	return -1;
}

static bool is_in_key(const struct change_event *event, struct span column) {
	struct cursor members = json_members_of(payload_of(event->key));
	for (struct span name, value; json_take_member(&members, &name, &value);)
		if (span_equal_caseless(name, column))
			return true;
	return false;
}

// Without REPLICA IDENTITY FULL, PostgreSQL logs only the primary key of an old row. Debezium then
// gives an update no old row, and fills the other columns of a delete's with nulls or zeros. So a
// value like that may not be what the row had.
static bool may_be_filler(const struct change_event *event, struct span text) {
	bool is_empty = text.length == 0 || span_equal(text, SPAN("0")) ||
			span_equal(text, SPAN("0.0")) || span_equal(text, SPAN("false"));
	return is_empty && event->after.data == NULL &&
	       is_string(event->connector, SPAN("postgresql"));
}

// Returns a column of the rule's keys whose old value is not known, or -1. `before` may be NULL.
static int find_unknown_old_value(const struct change_event *event, const struct rule *rule,
				  const struct row *before) {
	for (size_t i = 0; i < rule->key_column_count; i++)
		if ((before == NULL || may_be_filler(event, before->values[i])) &&
		    !is_in_key(event, rule->columns[i]))
			return (int)i;
	return -1;
}

static void apply_rule(const struct change_event *event, const struct rule *rule,
		       struct collector *collector) {
	bool replaces_row = event->op.data[1] == 'u' || event->op.data[1] == 'd';
	bool has_before = event->before.data != NULL, has_after = event->after.data != NULL;
	struct row before = {0}, after = {0};
	// Without the old row, a version that has fallen shows only when a server refuses it.
	collector->may_be_misnumbered = replaces_row && !has_before;
	int lacking = has_before ? read_row(rule, event->before, NULL, &before) : -1;
	if (lacking < 0 && replaces_row)
		lacking = find_unknown_old_value(event, rule, has_before ? &before : NULL);
	if (lacking < 0 && has_after)
		lacking = read_row(rule, event->after, has_before ? &before : NULL, &after);
	collector->makes_deletes = after.lacks_value;
	if (lacking < 0)
		rule_apply(rule, has_before ? before.values : NULL, has_after ? after.values : NULL,
			   collector);
	else
		loss_note(&collector->loss, rule->index,
			  "a record lacks the old or new '%.*s' of [%s]; check the name, and that "
			  "the database logs whole rows",
			  SPAN_FORMAT(rule->columns[lacking]), rule->name);
	json_decref(before.strings);
	json_decref(after.strings);
}

void debezium_collect(const struct sync_settings *settings, struct span key, struct span value,
		      struct collector *collector) {
	struct change_event event = {.key = key};
	struct span payload = payload_of(value);
	// A tombstone only repeats the delete before it.
	if (is_null(payload))
		return;
	if (!read_event(&event, payload)) {
		loss_note(&collector->loss, ALL_KEYS,
			  "a record is not a change event of Debezium's in JSON");
		return;
	}
	char op = event.op.data[1];
	bool has_rows = (op == 'd' && event.before.data != NULL) ||
			((op == 'c' || op == 'r' || op == 'u') && event.after.data != NULL);
	size_t matches = 0;
	// An 'm' is a message that an application wrote to the log.
	for (size_t i = 0; i < settings->rule_count && op != 'm'; i++) {
		if (!is_of_table(&event, settings->rules[i]))
			continue;
		matches++;
		if (has_rows)
			apply_rule(&event, settings->rules[i], collector);
		else
			loss_note(&collector->loss, i,
				  "a record with the op '%c', such as that of a TRUNCATE, has no "
				  "rows",
				  op);
	}
	if (matches == 0 && op != 'm' && event.table.data != NULL &&
	    log_limit_allows(&collector->key_warnings))
		log_warning("the topic has records of the table %.*s, which no rule names",
			    (int)MIN(event.table.length, 80), event.table.data);
}
