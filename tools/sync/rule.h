// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A rule turns a change to a row, or a Kafka record, into changes to keys.

#pragma once

#include "common/base/log.h"
#include "common/base/options.h"
#include "sync/change.h"
#include "sync/counters.h"
#include "sync/template.h"

#define RULE_KEY_LIMIT 16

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
	struct column_set columns;
	struct template keys[RULE_KEY_LIMIT];
	struct template value;
	int version_column;
};

// Checks that the settings agree with one another, and compiles the templates.
int rule_compile(struct rule *rule, struct error *error);

// Where one thread gathers the changes that it finds.
struct harvest {
	struct buffer changes;
	struct buffer value;
	uint64_t read_ms;
	struct sync_counters *counters;
	struct log_limit key_warnings;
	struct log_limit version_warnings;
};

struct harvest harvest_start(struct sync_counters *counters);
void harvest_free(struct harvest *harvest);

// Adds a change, or reports its key if that is illegal. `origin` names the rule in the report.
void harvest_add(struct harvest *harvest, const char *origin, struct change change);

// An insert has no `before`, and a delete no `after`.
void rule_apply(const struct rule *rule, const struct span *before, const struct span *after,
		struct harvest *harvest);

void rule_apply_scanned(const struct rule *rule, const struct span *row, struct harvest *harvest);
