// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "sync/postgresql/pgoutput.h"

#include "common/base/clock.h"
#include "sync/core/cursor.h"
#include "sync/core/directive.h"

#include <errno.h>
#include <stdlib.h>

// PostgreSQL counts time from the year 2000.
#define EPOCH_UNIX_MS 946684800000ULL
#define COLUMN_IS_IDENTITY 1

struct relation {
	uint32_t oid;
	int lacking; // one of the rule's columns that the table does not publish, or -1
	// One that is not in the replica identity, so that its old value is not logged, or -1.
	int without_old_value;
	size_t column_count;
	int8_t rule_columns[]; // for each of its columns, the index among the rule's, or -1
};

// A row, as rule_apply() takes it.
struct tuple {
	struct span values[RULE_COLUMN_LIMIT];
	// A long value that an update leaves as it is gets no copy in the new row.
	bool is_unchanged[RULE_COLUMN_LIMIT];
};

void pgoutput_init(struct pgoutput *parser, const struct sync_settings *settings,
		   struct sync_counters *counters) {
	*parser = (struct pgoutput){.settings = settings, .collector = collector_make(counters)};
}

void pgoutput_free(struct pgoutput *parser) {
	for (size_t i = 0; i < RULE_LIMIT; i++)
		free(parser->relations[i]);
	collector_free(&parser->collector);
}

static struct span take_string(struct cursor *message) {
	struct span text = cursor_take(message, strnlen(message->rest.data, message->rest.length));
	cursor_take(message, 1); // NUL
	return text;
}

// NULL if memory is short.
static struct relation *describe_relation(const struct rule *rule, uint32_t oid,
					  struct cursor *columns) {
	size_t count = cursor_be(columns, 2);
	struct relation *relation = malloc(sizeof(*relation) + count);
	if (relation == NULL)
		return NULL;
	*relation = (struct relation){
		.oid = oid, .lacking = -1, .without_old_value = -1, .column_count = count};
	bool found[RULE_COLUMN_LIMIT] = {0};
	for (size_t i = 0; i < count; i++) {
		bool is_identity = cursor_be(columns, 1) & COLUMN_IS_IDENTITY;
		int index = rule_find_column(rule, take_string(columns));
		cursor_take(columns, 8); // type and modifier
		relation->rule_columns[i] = (int8_t)index;
		if (index >= 0)
			found[index] = true;
		if (index >= 0 && !is_identity)
			relation->without_old_value = index;
	}
	for (size_t i = 0; i < rule->column_count; i++)
		relation->lacking = found[i] ? relation->lacking : (int)i;
	return relation;
}

// A table is described before its first change, and again after it is altered or renamed.
static bool read_relation(struct pgoutput *parser, struct cursor *message) {
	uint32_t oid = (uint32_t)cursor_be(message, 4);
	struct span schema = take_string(message), table = take_string(message);
	cursor_take(message, 1); // the kind of replica identity
	for (size_t i = 0; i < parser->settings->rule_count; i++) {
		const struct rule *rule = parser->settings->rules[i];
		struct relation **kept = &parser->relations[i];
		bool matches = span_equal(rule->table, table) && span_equal(rule->schema, schema);
		if (!matches && (*kept == NULL || (*kept)->oid != oid))
			continue;
		struct cursor columns = *message;
		free(*kept);
		*kept = matches ? describe_relation(rule, oid, &columns) : NULL;
		message->overrun |= columns.overrun;
		if (matches && *kept == NULL)
			return false;
	}
	return true;
}

static void take_tuple(const struct relation *relation, struct cursor *message,
		       struct tuple *tuple) {
	message->overrun |= cursor_be(message, 2) != relation->column_count;
	for (size_t i = 0; i < relation->column_count && !message->overrun; i++) {
		uint64_t kind = cursor_be(message, 1);
		struct span value = kind == 't' ? cursor_take(message, cursor_be(message, 4))
						: (struct span){0};
		message->overrun |= kind != 't' && kind != 'n' && kind != 'u';
		if (relation->rule_columns[i] < 0)
			continue;
		tuple->values[relation->rule_columns[i]] = value;
		tuple->is_unchanged[relation->rule_columns[i]] = kind == 'u';
	}
}

// Fills in what the new row leaves out. Returns a column that the old one lacks too, or -1.
static int complete_tuple(const struct rule *rule, struct tuple *new, const struct tuple *old) {
	for (size_t i = 0; i < rule->column_count; i++) {
		if (!new->is_unchanged[i])
			continue;
		if (old == NULL || old->values[i].data == NULL)
			return (int)i;
		new->values[i] = old->values[i];
	}
	return -1;
}

// An old row comes first, as 'K' or 'O', and a new one as 'N'. An update has no old row if it
// leaves the replica identity as it is. Returns a column that the rule needs and the change lacks,
// or -1.
static int apply_rule(const struct rule *rule, const struct relation *relation, char operation,
		      struct cursor *rows, struct collector *collector) {
	if (relation->lacking >= 0)
		return relation->lacking;
	if (operation != 'I' && relation->without_old_value >= 0)
		return relation->without_old_value;
	struct tuple old = {0}, new = {0};
	bool has_old = cursor_be(rows, 1) != 'N', has_new = operation != 'D';
	if (has_old)
		take_tuple(relation, rows, &old);
	if (has_old && has_new)
		cursor_take(rows, 1);
	if (has_new)
		take_tuple(relation, rows, &new);
	rows->overrun |= !has_old && !has_new;
	if (rows->overrun)
		return -1;
	int lacking = has_new ? complete_tuple(rule, &new, has_old ? &old : NULL) : -1;
	if (lacking < 0)
		rule_apply(rule, has_old ? old.values : NULL, has_new ? new.values : NULL,
			   collector);
	return lacking;
}

static void read_change(struct pgoutput *parser, char operation, struct cursor *message) {
	uint64_t oid = cursor_be(message, 4);
	for (size_t i = 0; i < parser->settings->rule_count; i++) {
		const struct rule *rule = parser->settings->rules[i];
		const struct relation *relation = parser->relations[i];
		if (relation == NULL || relation->oid != oid)
			continue;
		struct cursor rows = *message;
		int lacking = apply_rule(rule, relation, operation, &rows, &parser->collector);
		message->overrun |= rows.overrun;
		if (lacking >= 0)
			loss_note(&parser->collector.loss, i,
				  "a change to %s lacks '%.*s': the column is not published, or "
				  "the table needs REPLICA IDENTITY FULL",
				  rule->qualified_table, SPAN_FORMAT(rule->columns[lacking]));
	}
}

static void read_truncate(struct pgoutput *parser, struct cursor *message) {
	uint64_t count = cursor_be(message, 4);
	cursor_take(message, 1); // options
	for (; count > 0 && !message->overrun; count--) {
		uint64_t oid = cursor_be(message, 4);
		for (size_t i = 0; i < parser->settings->rule_count; i++)
			if (parser->relations[i] != NULL && parser->relations[i]->oid == oid)
				loss_note(&parser->collector.loss, i, "%s was truncated",
					  parser->settings->rules[i]->qualified_table);
	}
}

static void read_begin(struct pgoutput *parser, struct cursor *message) {
	message->overrun |= parser->is_open;
	parser->is_open = true;
	parser->was_replicated = parser->is_standby;
	parser->commit_lsn = cursor_be(message, 8);
	collector_begin(&parser->collector, EPOCH_UNIX_MS + cursor_be(message, 8) / 1000);
	parser->xid = (uint32_t)cursor_be(message, 4);
}

// One that is not transactional comes between transactions, and counts as a commit of its own.
static int read_message(struct pgoutput *parser, struct cursor *message) {
	cursor_take(message, 1); // flags
	uint64_t lsn = cursor_be(message, 8);
	struct span prefix = take_string(message),
		    keys = cursor_take(message, cursor_be(message, 4));
	if (!parser->is_open) {
		collector_begin(&parser->collector, clock_wall_ms());
		parser->was_replicated = false;
		parser->xid = 0;
		parser->commit_lsn = parser->end_lsn = lsn;
	}
	if (span_starts_with(prefix, DIRECTIVE_PREFIX))
		directive_collect(&parser->collector, span_skip(prefix, DIRECTIVE_PREFIX.length),
				  keys, parser->was_replicated);
	return parser->is_open ? PGOUTPUT_TAKEN : PGOUTPUT_COMMITS;
}

static int read_body(struct pgoutput *parser, char type, struct cursor *message) {
	switch (type) {
	case 'B':
		read_begin(parser, message);
		return PGOUTPUT_TAKEN;
	case 'C':
		cursor_take(message, 9); // flags, and the LSN that its begin gave
		parser->end_lsn = cursor_be(message, 8);
		parser->is_open = false;
		return PGOUTPUT_COMMITS;
	case 'O': // a subscription has applied this transaction
		parser->was_replicated = true;
		return PGOUTPUT_TAKEN;
	case 'R':
		return read_relation(parser, message) ? PGOUTPUT_TAKEN : -ENOMEM;
	case 'I':
	case 'U':
	case 'D':
		read_change(parser, type, message);
		return PGOUTPUT_TAKEN;
	case 'T':
		read_truncate(parser, message);
		return PGOUTPUT_TAKEN;
	case 'M':
		return read_message(parser, message);
	default:
		message->overrun |= type != 'Y'; // which names a data type
		return PGOUTPUT_TAKEN;
	}
}

int pgoutput_parse(struct pgoutput *parser, struct span bytes, struct error *error) {
	struct cursor message = cursor_over(bytes);
	char type = (char)cursor_be(&message, 1);
	int outcome = read_body(parser, type, &message);
	if (message.overrun)
		return error_set(error, -ESTALE,
				 "pgoutput sent a message of type %u that is damaged or unknown",
				 (uint8_t)type);
	return outcome < 0 ? error_set(error, outcome, "out of memory") : outcome;
}
