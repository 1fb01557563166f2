// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A [rule NAME] section: it turns a changed row, or a Kafka record, into changes to cache keys.

#pragma once

#include "common/base/options.h"
#include "sync/core/change.h"

#define RULE_KEY_LIMIT 16
#define RULE_COLUMN_LIMIT 64
#define TEMPLATE_PART_LIMIT 64

// Text with ${column} in it, from which a key or a value is made.
struct template {
	size_t part_count;
	struct template_part {
		struct span literal;
		int column; // follows the literal; an index into the rule's columns, or -1
		bool as_json;
	} parts[TEMPLATE_PART_LIMIT];
};

enum rule_action {
	ACTION_INVALIDATE,
	ACTION_UPDATE,
};

enum key_escape {
	ESCAPE_PERCENT,
	ESCAPE_NONE,
};

struct rule {
	// As the file gives them.
	const char *name;
	size_t index; // among the rules
	unsigned line;
	const char *qualified_table;
	struct option_list key_texts;
	const char *value_text;
	const char *version_name;
	uint64_t action;
	uint64_t escape;
	uint64_t flags;
	uint64_t ttl_s;
	uint64_t tombstone_ttl_s;
	uint64_t bootstrap_period_s;
	uint64_t bootstrap_rate;
	bool bootstrap;
	bool allow_cascades;

	// From rule_compile().
	struct span schema;
	struct span table;
	size_t column_count;
	struct span columns[RULE_COLUMN_LIMIT]; // the names of those that the rule uses
	size_t key_column_count; // so many of them, at the front, are in its keys
	struct template keys[RULE_KEY_LIMIT];
	struct template value;
	int version_column;
};

// Checks that the settings agree with one another, and compiles the templates.
int rule_compile(struct rule *rule, struct error *error);

// The column's index in the rule's `columns`, in either letter case, or -1.
int rule_find_column(const struct rule *rule, struct span name);

// What every key of one of the rule's templates begins with. `storage` must be large enough for a
// key.
struct span rule_key_prefix(const struct rule *rule, size_t key_index, struct buffer storage);

// Collects the changes for one row. A row is an array of texts in the order of the rule's
// `columns`, where SQL's NULL has no `data`. An insert has no `before`, and a delete no `after`.
void rule_apply(const struct rule *rule, const struct span *before, const struct span *after,
		struct collector *collector);
